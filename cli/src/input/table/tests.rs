use super::*;

fn read(text: &str, expected: &[&str]) -> Result<String, String> {
    let table = Table::parse(Path::new("f.csv"), text.as_bytes(), Expected::names(expected));
    let table = table.map_err(|error| error.to_string())?;
    let row = |row: &Row| row.cells[usize::from(table.has_row_numbers())..row.width()].join("|");
    Ok([&table.header].into_iter().chain(table.rows()).map(row).collect::<Vec<_>>().join("/"))
}

#[test]
fn every_layout_gives_the_same_table() {
    for text in [
        "id,level\n007,1.5\n012,2\n",
        "id;level\r\n007;1.5\r\n012;2",
        "id\tlevel\r007\t1.5\r012\t2\r",
        "id level\n007\t1.5\n012\t2\n",
        "Survey\nid level\t\n007\t1.5\t\n012\t2\t\n",
        "Boiler id\nid,level\n007,1.5\n012,2\n",
        "\"id\", \"level\"\n\"007\", \"1.5\"\n=\"012\" , 2\n",
        "Survey,\n,\nid,level,\n007,1.5,\n\n  \n012,2,\n,,\n",
        "# Exported: 2024-01-31, by hand\nsep=;\nid;level\n007;1.5\n012;2\n",
        "```csv\nid,level\n007,1.5\nid,level\n012,2\n```\n",
        "\"id\",\"level\"\n\"140\",\"007\",1.5\n\"141\",\"012\",2\n",
        ",id,level\n0,007,1.5\n1,012,2\n",
        "\"id\",\"level\"\n\"9\",\"007\",1.5\n\"4\",\"012\",2\n",
        "id,level\n1,007,1.5\n2,012,2\n",
        ",id,level\n5,007,1.5\n90,012,2\n",
        "id  level\n 007 1.5\n 012   2\n",
        "\"id\" \"level\"\n\"1\" \"007\" 1.5\n\"2\" \"012\" 2\n",
    ] {
        for expected in [&[][..], &["ID"]] {
            assert_eq!(read(text, expected).unwrap(), "id|level/007|1.5/012|2", "{text:?}");
        }
    }
}

#[test]
fn decimal_commas_do_not_separate() {
    assert_eq!(read("a;b\n1,5;2,5\n3,5;4,5\n", &[]).unwrap(), "a|b/1,5|2,5/3,5|4,5");
}

#[test]
fn spaces_within_one_column_do_not_separate() {
    for text in [
        "name\npump 1.2\npump 1.3",
        "water level\n1 234\n2 345.5",
        "Device name\npump 1",
        "Air temperature\n21.5 C",
        "last word\nboot 1 of 2",
    ] {
        assert_eq!(read(text, &["name"]).unwrap(), text.replace('\n', "/"));
    }
}

#[test]
fn a_time_shows_which_end_of_a_row_has_no_name() {
    let shifted = read("level,date\n30,1.5,2024-05-02\n70,2,2024-05-03\n", &[]);
    assert_eq!(shifted.unwrap(), "level|date/1.5|2024-05-02/2|2024-05-03");
    assert!(read("page,date\n1,2024-05-02,1.5\n2,2024-05-03,2.5\n", &[]).is_err());
}

#[test]
fn only_rows_of_data_count_towards_the_limit() {
    let rows = |count| {
        let text = format!("Title\n{}", "id,level\n\n,\n7,1\n".repeat(count));
        Table::parse(
            Path::new("f.csv"),
            text.as_bytes(),
            Expected { max_rows: 300, ..Expected::names(&["id"]) },
        )
        .map(|table| table.rows.len())
    };
    assert_eq!(rows(300).unwrap(), 300);
    for count in [301, 1000] {
        assert!(rows(count).unwrap_err().to_string().contains("more than 300 rows"));
    }
}

#[test]
fn wide_rows_are_counted_before_they_are_kept() {
    let row = format!("a{}\n", ",".repeat(MAX_COLUMNS - 1));
    let error = read(&row.repeat(MAX_CELLS / MAX_COLUMNS + 1), &[]).unwrap_err();
    assert!(error.contains("more than 25000000 cells"), "{error}");
}

#[test]
fn an_error_names_its_line() {
    for (text, error) in [
        ("", "f.csv is empty"),
        ("\n\na,b\n", "line 3: no rows follow"),
        ("1,2\n3,4\n", "line 1: no row of column names"),
        ("a,b\r\r1,2\r\r\r3,\"4\r5,6\r", "line 6: a quotation mark"),
        ("a,b\n1,2\n3,4,5\n6,7\n", "line 3: 3 cells"),
        ("id,level\n1,21,5\n2,22,5\n", "line 2: 3 cells"),
        ("millis,level\n1000,21.5,3.31\n2000,21.6,3.30\n", "line 2: 3 cells"),
        ("\"ms\",\"level\"\n\"10\",\"21.5\",\"3.31\"\n", "line 2: 3 cells"),
        ("sample,level\n1,21.5,3.31\n2,21.6,3.30\n", "line 2: 3 cells"),
        ("seconds,level\n1,21.5,3.31\n2,21.6,3.30\n", "line 2: 3 cells"),
        ("humidity,level\n50,21.5,3.31\n51,21.6,3.30\n", "line 2: 3 cells"),
        ("level,day\n21,5,02.05.2024\n22,6,03.05.2024\n", "line 2: 3 cells"),
        ("stamp level\n2024-05-02 10:00 1.5\n", "line 2: 3 cells"),
        ("level\n21,5\n22,5\n", "line 2: 2 cells"),
        (&",x".repeat(MAX_COLUMNS), "line 1: more than 1024 columns"),
    ] {
        let result = read(text, &[]);
        assert!(result.as_ref().is_err_and(|e| e.contains(error)), "{text:?}: {result:?}");
    }
}
