/* A thermometer that takes commands, a setting and updates. Both examples run it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "board.h"

#define DEFAULT_INTERVAL_S 60

static uint64_t memory[(FYBER_NODE_SIZE + 7) / 8];
static fyber_node *node;
/* For a datagram or a command. */
static char buffer[FYBER_MAX_DATAGRAM];
static uint32_t interval_s = DEFAULT_INTERVAL_S;
static enum { STAY, RESTART, SLEEP } plan = STAY;

void fyber_panic(void) { abort(); }

static int check(int result) {
  if (result < 0) printf("error: %s\n", fyber_strerror(result));
  return result;
}

static void start(void) {
  fyber_updates updates = {.struct_size = sizeof updates};
  fyber_config config = {
      .struct_size = sizeof config,
      .flags = FYBER_TAKES_SETTINGS,
      .report_interval_s = DEFAULT_INTERVAL_S,
      .detail = buffer,
      .detail_size = sizeof buffer,
  };
#if FYBER_UPDATES
  static const uint8_t main_key[] = {
#include "main.key.inc"
  };
  static const uint8_t spare_key[] = {
#include "spare.key.inc"
  };
  static const fyber_key keys[] = {{main_key, sizeof main_key}, {spare_key, sizeof spare_key}};
  static uint8_t signature[FYBER_UPDATE_BUFFER_SIZE];
  updates.keys = keys;
  updates.key_count = 2;
  updates.buffer = signature;
  updates.buffer_size = sizeof signature;
  config.updates = &updates;
#endif
  files_configure(&config, &updates);
  board_describe(&config, &updates);
  if (check(fyber_init_from_sleep(&node, memory, sizeof memory, &config, files_wake())) < 0) {
    printf("cannot start: %s\n", buffer);
    exit(EXIT_FAILURE);
  }
  printf("started with %u bytes\n", (unsigned)sizeof memory);
}

static void measure(void) {
  fyber_reading reading = {
      .struct_size = sizeof reading,
      .name = "temperature",
      .unit = "Cel",
      .kind = FYBER_FLOAT32,
      .float32 = 21.5f,
  };
  if (check(fyber_submit(node, board_now(), &reading)) == 0) puts("reading queued");
  fyber_approve_firmware(node);
}

static void run_command(void) {
  static const char help[] = "expected 'ping', 'restart' or 'sleep'";
  if (check(fyber_take_command(node, board_now(), buffer, sizeof buffer, NULL)) <= 0) return;
  if (strcmp(buffer, "restart") == 0) {
    plan = RESTART;
  } else if (strcmp(buffer, "sleep") == 0) {
    plan = SLEEP;
  } else if (strcmp(buffer, "ping") != 0) {
    fyber_finish_command(node, FYBER_COMMAND_FAILED, help, strlen(help));
    return;
  }
  fyber_finish_command(node, FYBER_COMMAND_DONE, "ok", 2);
}

/* Returns why not, or NULL. */
static const char *apply(const fyber_setting *setting) {
  if (strcmp(setting->key, "interval") != 0) return "the only setting is 'interval'";
  if (setting->kind == FYBER_NONE) {
    interval_s = DEFAULT_INTERVAL_S;
  } else if (setting->kind == FYBER_INTEGER && setting->integer >= 1 && setting->integer <= 86400) {
    interval_s = (uint32_t)setting->integer;
  } else {
    return "expected 1 to 86400 whole seconds";
  }
  printf("measuring every %u s\n", (unsigned)interval_s);
  fyber_set_report_interval(node, interval_s);
  return NULL;
}

static void serve(void) {
  fyber_setting setting = {.struct_size = sizeof setting};
  fyber_event event = {.struct_size = sizeof event};
  int length;
  run_command();
  while (fyber_take_setting(node, &setting) > 0) fyber_finish_setting(node, apply(&setting));
  while ((length = check(fyber_poll_transmit(node, board_now(), buffer, sizeof buffer, NULL))) > 0) {
    board_send(buffer, (size_t)length);
  }
  while (fyber_poll_event(node, &event) > 0) puts(event.text);
}

void thermometer_run(void) {
  uint64_t measured = board_now();
  start();
  measure();
  for (;;) {
    fyber_status status = {.struct_size = sizeof status};
    serve();
    fyber_get_status(node, board_now(), &status);
    if (plan == SLEEP && status.is_settled) files_retain(node);
    if (status.wants_restart || (plan != STAY && status.is_settled)) board_restart();

    uint64_t due = measured + interval_s * UINT64_C(1000);
    size_t length = board_receive(buffer, sizeof buffer, due < status.deadline ? due : status.deadline);
    if (length > 0) fyber_receive(node, board_now(), buffer, length, 0);
    if (board_now() >= due) {
      measured = board_now();
      measure();
    }
  }
}
