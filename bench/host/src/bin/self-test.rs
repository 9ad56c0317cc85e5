//! Runs the KEM's own checks on Linux. `scripts/test-backends` builds and runs it.

#![forbid(unsafe_code)]

use std::env;

use fyber_kem::self_test;

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [backend, vectors] = &arguments[..] else { panic!("usage: self-test BACK_END VECTORS") };
    assert_eq!(self_test::backend_name(), backend, "this build chose another back end");
    self_test::kernels();
    self_test::accumulated(vectors.parse().expect("a number of vectors"));
    println!("{backend}: the kernels and {vectors} vectors of each set are right");
}
