/* Whatever a caller gets wrong gives an error, and leaves the node sound. Usage: misuse CREDENTIAL */
#include <fyber.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(call, expected) expect((long)(call), expected, #call, __LINE__)
/* With one field of a sound structure changed, and then changed back. */
#define WITH(structure, field, value, call, expected) \
  do {                                                \
    char saved[sizeof structure];                     \
    memcpy(saved, &structure, sizeof saved);          \
    structure.field = value;                          \
    EXPECT(call, expected);                           \
    memcpy(&structure, saved, sizeof saved);          \
  } while (0)
#define PAGE 2048

const fyber_stamp *stamp_from_cpp(void);
uint8_t fyber_planted_panic(size_t index);

static uint64_t memory[FYBER_NODE_SIZE / 8 + 2];
static uint8_t state_bytes[8 * PAGE], queue_bytes[4 * PAGE], slot_bytes[4 * PAGE];
static uint8_t credential[16384], key_bytes[1952], signature[FYBER_UPDATE_BUFFER_SIZE];
static char buffer[FYBER_MAX_DATAGRAM], detail[100];
static fyber_node *node;
static fyber_flash state, queue, slot;
static fyber_updates updates;
static fyber_config config;
static fyber_reading reading;
static int checks, read_error, flash_fails, random_fails, is_on_trial, expects_panic;
static void (*in_callback)(void);

static void expect(long found, long expected, const char *call, int line) {
  checks++;
  if (found == expected) return;
  fprintf(stderr, "line %d: %s gave %ld, not %ld (%s)\n", line, call, found, expected, detail);
  exit(EXIT_FAILURE);
}

void fyber_panic(void) {
  printf("%d checks\n", checks);
  exit(expects_panic ? EXIT_SUCCESS : EXIT_FAILURE);
}

static int read_flash(void *base, uint32_t offset, uint8_t *bytes, size_t length) {
  /* Past the headers, so that the partition still looks like the node's. */
  if (read_error != 0 && offset % PAGE == 64) return read_error;
  memcpy(bytes, (uint8_t *)base + offset, length);
  return 0;
}

static int write_flash(void *base, uint32_t offset, const uint8_t *bytes, size_t length) {
  uint8_t *to = (uint8_t *)base + offset;
  if (in_callback != NULL) in_callback();
  if (flash_fails) return -5;
  if (offset % 16 != 0 || length % 16 != 0 || (uintptr_t)bytes % 4 != 0) abort();
  for (size_t i = 0; i < length; i++) {
    if (to[i] != 0xff) abort();
  }
  memcpy(to, bytes, length);
  return 0;
}

static int erase_flash(void *base, uint32_t offset, size_t length) {
  if (flash_fails) return 1;
  if (offset % PAGE != 0 || length % PAGE != 0) abort();
  memset((uint8_t *)base + offset, 0xff, length);
  return 0;
}

static int fill_random(void *context, uint8_t *bytes, size_t length) {
  (void)context;
  memset(bytes, 7, length);
  return random_fails;
}

static int install(void *context, uint32_t size, uint64_t sequence) {
  (void)context, (void)size, (void)sequence;
  abort();
}

static int ask_trial(void *context) { return *(const int *)context; }

static int confirm(void *context) { return *(int *)context = 0; }

static fyber_flash blank_flash(uint8_t *bytes, uint32_t size) {
  fyber_flash flash = {sizeof flash, bytes, read_flash, write_flash, erase_flash, size, PAGE, 16};
  memset(bytes, 0xff, size);
  return flash;
}

static int init(void) { return fyber_init(&node, memory, FYBER_NODE_SIZE, &config); }

static int init_from(const fyber_wake *wake) {
  return fyber_init_from_sleep(&node, memory, FYBER_NODE_SIZE, &config, wake);
}

static int submit(void) { return fyber_submit(node, 0, &reading); }

/* What is left when there is nothing more to send. */
static int drain(uint64_t now) {
  int result;
  while ((result = fyber_poll_transmit(node, now, buffer, sizeof buffer, NULL)) > 0) continue;
  return result;
}

static fyber_status status(void) {
  fyber_status it = {.struct_size = sizeof it};
  EXPECT(fyber_get_status(node, 0, &it), 0);
  return it;
}

static void prepare(size_t credential_size) {
  static const fyber_key key = {key_bytes, sizeof key_bytes};
  state = blank_flash(state_bytes, sizeof state_bytes);
  queue = blank_flash(queue_bytes, sizeof queue_bytes);
  slot = blank_flash(slot_bytes, sizeof slot_bytes);
  updates = (fyber_updates){.struct_size = sizeof updates, .slot = &slot, .install = install,
                            .keys = &key, .key_count = 1, .stamp = stamp_from_cpp(),
                            .buffer = signature, .buffer_size = sizeof signature};
  config = (fyber_config){.struct_size = sizeof config, .credential = credential,
                          .credential_size = credential_size, .random = fill_random,
                          .state = &state, .queue = &queue, .updates = &updates,
                          .detail = detail, .detail_size = sizeof detail};
  reading = (fyber_reading){.struct_size = sizeof reading, .name = "level", .kind = FYBER_INTEGER};
}

/* Each function that takes a node. */
static void expect_of_all(fyber_node *it, int code) {
  fyber_status state_now = {.struct_size = sizeof state_now};
  fyber_setting setting = {.struct_size = sizeof setting};
  fyber_event event = {.struct_size = sizeof event};
  EXPECT(fyber_deinit(it), code);
  EXPECT(fyber_submit(it, 0, &reading), code);
  EXPECT(fyber_send_now(it), code);
  EXPECT(fyber_set_time(it, 0, 0), code);
  EXPECT(fyber_set_report_interval(it, 1), code);
  EXPECT(fyber_poll_transmit(it, 0, buffer, sizeof buffer, NULL), code);
  EXPECT(fyber_receive(it, 0, buffer, 1, 0), code);
  EXPECT(fyber_check_in(it), code);
  EXPECT(fyber_take_command(it, 0, buffer, sizeof buffer, NULL), code);
  EXPECT(fyber_finish_command(it, FYBER_COMMAND_DONE, NULL, 0), code);
  EXPECT(fyber_stop_taking_commands(it), code);
  EXPECT(fyber_take_setting(it, &setting), code);
  EXPECT(fyber_finish_setting(it, NULL), code);
  EXPECT(fyber_stop_taking_settings(it), code);
  EXPECT(fyber_get_status(it, 0, &state_now), code);
  EXPECT(fyber_poll_event(it, &event), code);
  EXPECT(fyber_retain(it, 0, buffer, sizeof buffer), code);
  EXPECT(fyber_set_update_consent(it, FYBER_CONSENT_INSTALL), code);
  EXPECT(fyber_approve_firmware(it), code);
  EXPECT(fyber_reject_firmware(it), code);
}

static void bad_memory(void) {
  static uint64_t copy[sizeof memory / 8];
  expect_of_all(NULL, FYBER_ERR_NULL);
  expect_of_all((fyber_node *)memory, FYBER_ERR_NOT_STARTED);
  expect_of_all((fyber_node *)((char *)memory + 4), FYBER_ERR_MISALIGNED);
  EXPECT(fyber_init(NULL, memory, sizeof memory, &config), FYBER_ERR_NULL);
  EXPECT(fyber_init(&node, NULL, sizeof memory, &config), FYBER_ERR_NULL);
  EXPECT(fyber_init(&node, memory, sizeof memory, NULL), FYBER_ERR_NULL);
  EXPECT(fyber_init(&node, memory, FYBER_NODE_SIZE - 1, &config), FYBER_ERR_TOO_SHORT);
  EXPECT(fyber_init(&node, (char *)memory + 4, FYBER_NODE_SIZE, &config), FYBER_ERR_MISALIGNED);
  EXPECT(init(), 0);
  EXPECT(init(), FYBER_ERR_IN_USE);
  memcpy(copy, memory, sizeof copy);
  expect_of_all((fyber_node *)copy, FYBER_ERR_NOT_STARTED);

  /* Nothing of the credential's seed or of a key is left. */
  EXPECT(drain(0), 0);
  EXPECT(fyber_deinit(node), 0);
  memset(copy, 0, sizeof copy);
  EXPECT(memcmp(copy, memory, sizeof copy), 0);
  expect_of_all(node, FYBER_ERR_NOT_STARTED);
}

static void bad_configurations(void) {
  fyber_wake wake = {.struct_size = sizeof wake, .image = buffer, .image_size = FYBER_RETAINED_SIZE};
  WITH(config, struct_size, 0, init(), FYBER_ERR_STRUCT_SIZE);
  WITH(config, credential, NULL, init(), FYBER_ERR_NULL);
  WITH(config, credential_size, 100, init(), FYBER_ERR_CREDENTIAL);
  EXPECT(strcmp(detail, "the credential is damaged: it is cut short"), 0);
  WITH(config, random, NULL, init(), FYBER_ERR_NULL);
  WITH(config, state, NULL, init(), FYBER_ERR_NULL);
  WITH(config, queue, NULL, init(), FYBER_ERR_NULL);
  WITH(config, updates, NULL, init(), FYBER_ERR_NULL);
  WITH(config, firmware, "\xff", init(), FYBER_ERR_UTF8);
  WITH(config, suites, "fyber768+x25519, fyber1152", init(), FYBER_ERR_UNSUPPORTED);
  WITH(config, flags, 2, init(), FYBER_ERR_UNSUPPORTED);
  WITH(config, gateways, 256, init(), FYBER_ERR_INVALID);
  WITH(config, reset_cause, 99, init(), FYBER_ERR_INVALID);
  WITH(config, datagram_size, 63, init(), FYBER_ERR_INVALID);
  EXPECT(strcmp(detail, "the datagram size must be from 64 to 1232"), 0);
  config.datagram_size = 63;
  WITH(config, detail_size, 4, init(), FYBER_ERR_INVALID);
  EXPECT(strcmp(detail, "the"), 0);
  config.datagram_size = 0;

  WITH(state, erase, NULL, init(), FYBER_ERR_NULL);
  WITH(state, page_size, 0, init(), FYBER_ERR_INVALID);
  WITH(state, write_size, 0, init(), FYBER_ERR_INVALID);
  WITH(state, write_size, 32, init(), FYBER_ERR_INVALID);
  WITH(state, size, 0, init(), FYBER_ERR_INVALID);
  WITH(state, size, 7 * PAGE, init(), FYBER_ERR_INVALID);
  WITH(state, size, 4 * PAGE, init(), FYBER_ERR_FLASH_FORMAT);
  WITH(queue, size, 2 * PAGE, init(), FYBER_ERR_INVALID);

  WITH(updates, install, NULL, init(), FYBER_ERR_NULL);
  WITH(updates, is_on_trial, ask_trial, init(), FYBER_ERR_NULL);
  WITH(updates, stamp, NULL, init(), FYBER_ERR_NULL);
  WITH(updates, key_count, 0, init(), FYBER_ERR_INVALID);
  WITH(updates, key_count, FYBER_MAX_KEYS + 1, init(), FYBER_ERR_INVALID);
  WITH(updates, buffer_size, sizeof signature - 1, init(), FYBER_ERR_TOO_SHORT);
  EXPECT(init_from(NULL), FYBER_ERR_NULL);
  WITH(wake, image, NULL, init_from(&wake), FYBER_ERR_NULL);
  WITH(wake, image_size, FYBER_RETAINED_SIZE - 1, init_from(&wake), FYBER_ERR_TOO_SHORT);
}

static void bad_arguments(void) {
  EXPECT(init(), 0);
  EXPECT(fyber_submit(node, 0, NULL), FYBER_ERR_NULL);
  EXPECT(fyber_submit(node, 0, (const void *)((char *)memory + 1)), FYBER_ERR_MISALIGNED);
  WITH(reading, name, NULL, submit(), FYBER_ERR_NULL);
  WITH(reading, name, "K\xfchlraum", submit(), FYBER_ERR_UTF8);
  WITH(reading, name, "", submit(), FYBER_ERR_NAME);
  WITH(reading, unit, "\xb0", submit(), FYBER_ERR_UTF8);
  WITH(reading, unit, "seventeen letters", submit(), FYBER_ERR_UNIT);
  WITH(reading, kind, FYBER_NONE, submit(), FYBER_ERR_INVALID);
  WITH(reading, kind, FYBER_TEXT, submit(), FYBER_ERR_NULL);
  WITH(reading, time_kind, 3, submit(), FYBER_ERR_INVALID);
  reading.float32 = NAN;
  WITH(reading, kind, FYBER_FLOAT32, submit(), FYBER_ERR_VALUE);
  reading.time = UINT64_MAX;
  WITH(reading, time_kind, FYBER_TIME_UNIX, submit(), FYBER_ERR_TIME);
  reading.time = 0;
  EXPECT(status().queued, 0);

  EXPECT(fyber_poll_transmit(node, 0, NULL, 100, NULL), FYBER_ERR_NULL);
  EXPECT(fyber_poll_transmit(node, 0, buffer, 63, NULL), FYBER_ERR_TOO_SHORT);
  EXPECT(fyber_receive(node, 0, NULL, 1, 0), FYBER_ERR_NULL);
  EXPECT(fyber_receive(node, 0, buffer, (size_t)-1, 0), FYBER_ERR_INVALID);
  EXPECT(fyber_receive(node, UINT64_MAX, buffer, 0, 255), FYBER_ERR_DROPPED);
  EXPECT(fyber_take_command(node, 0, buffer, FYBER_COMMAND_SIZE - 1, NULL), FYBER_ERR_TOO_SHORT);
  EXPECT(fyber_finish_command(node, FYBER_COMMAND_DONE, NULL, 1), FYBER_ERR_NULL);
  EXPECT(fyber_finish_command(node, 3, NULL, 0), FYBER_ERR_INVALID);
  EXPECT(fyber_take_setting(node, NULL), FYBER_ERR_NULL);
  EXPECT(fyber_finish_setting(node, "\xc3"), FYBER_ERR_UTF8);
  EXPECT(fyber_get_status(node, 0, NULL), FYBER_ERR_NULL);
  EXPECT(fyber_poll_event(node, NULL), FYBER_ERR_NULL);
  EXPECT(fyber_set_update_consent(node, 3), FYBER_ERR_INVALID);
  EXPECT(fyber_retain(node, 0, buffer, FYBER_RETAINED_SIZE - 1), FYBER_ERR_TOO_SHORT);
  EXPECT(fyber_retain(node, 0, buffer, FYBER_RETAINED_SIZE), 0);
  EXPECT(submit(), FYBER_ERR_ASLEEP);
  EXPECT(fyber_deinit(node), 0);
}

/* A caller that was compiled against a later header. */
static void longer_structures(void) {
  struct {
    fyber_reading known;
    uint64_t added;
  } in = {reading, 0};
  struct {
    fyber_status known;
    uint64_t added, beyond;
  } out = {{.struct_size = sizeof(fyber_status) + 8}, 1, 2};
  in.known.struct_size = sizeof in;
  EXPECT(init(), 0);
  EXPECT(fyber_submit(node, 0, &in.known), 0);
  WITH(in, added, 1, fyber_submit(node, 0, &in.known), FYBER_ERR_UNSUPPORTED);
  EXPECT(fyber_get_status(node, 0, &out.known), 0);
  EXPECT(out.known.queued == 1 && out.added == 0 && out.beyond == 2, 1);
  EXPECT(out.known.struct_size, sizeof(fyber_status) + 8);
  EXPECT(fyber_deinit(node), 0);
}

static void call_back(void) {
  in_callback = NULL;
  expect_of_all((fyber_node *)memory, FYBER_ERR_IN_CALLBACK);
  EXPECT(init(), FYBER_ERR_IN_CALLBACK);
}

static void calls_from_callbacks(void) {
  in_callback = call_back;
  EXPECT(init() == 0 && in_callback == NULL, 1);
  in_callback = call_back;
  EXPECT(submit() == 0 && in_callback == NULL, 1);
  EXPECT(fyber_deinit(node), 0);
}

static void failing_callbacks(void) {
  static uint8_t before[sizeof state_bytes];
  fyber_event event = {.struct_size = sizeof event};
  memcpy(before, state_bytes, sizeof before);
  read_error = -5;
  EXPECT(init(), FYBER_ERR_FLASH);
  EXPECT(memcmp(before, state_bytes, sizeof before), 0);
  read_error = FYBER_ERR_FLASH_DAMAGED;
  EXPECT(init(), 0);
  EXPECT(fyber_deinit(node), 0);
  read_error = 0;

  flash_fails = 1;
  EXPECT(init(), FYBER_ERR_FLASH);
  flash_fails = 0;
  EXPECT(init(), 0);
  flash_fails = 1;
  EXPECT(submit(), FYBER_ERR_FLASH);
  flash_fails = 0;
  EXPECT(drain(0), FYBER_ERR_FLASH);
  EXPECT(drain(0), 0);
  EXPECT(submit(), 0);
  EXPECT(fyber_deinit(node), 0);

  EXPECT(init(), 0);
  random_fails = -1;
  EXPECT(drain(0), FYBER_ERR_RANDOM);
  random_fails = 0;
  while (fyber_poll_event(node, &event) == 0) EXPECT(drain(status().deadline), 0);
  EXPECT(event.kind == FYBER_EVENT_FAILED && event.error == FYBER_ERR_NO_ANSWER, 1);
  EXPECT(fyber_deinit(node), 0);
}

static void queues(void) {
  static uint8_t room[3 * 1024];
  int count = 0;
  config.queue = NULL;
  config.queue_memory = room;
  config.queue_memory_size = sizeof room;
  WITH(config, queue_memory_size, sizeof room - 1, init(), FYBER_ERR_TOO_SHORT);
  EXPECT(init(), 0);
  while (submit() == 0) count++;
  EXPECT(submit(), FYBER_ERR_QUEUE_FULL);
  EXPECT(count >= 20 && status().queued == (uint64_t)count, 1);
  EXPECT(fyber_deinit(node) || init(), 0);
  EXPECT(status().queued, 0);

  /* The three that the earlier tests left in flash. */
  config.queue = &queue;
  EXPECT(fyber_deinit(node) || init(), 0);
  EXPECT(status().queued, 3);
  EXPECT(fyber_deinit(node), 0);
}

static void trial(void) {
  is_on_trial = 1;
  updates.context = &is_on_trial;
  updates.is_on_trial = ask_trial;
  updates.confirm = confirm;
  EXPECT(init(), 0);
  EXPECT(status().is_on_trial && !status().wants_restart, 1);
  EXPECT(fyber_reject_firmware(node) || drain(0), 0);
  EXPECT(status().wants_restart && is_on_trial, 1);
  EXPECT(fyber_deinit(node), 0);
}

static void names(void) {
  for (int code = FYBER_ERR_NULL; code >= FYBER_ERR_PROTOCOL; code--) {
    for (int other = code - 1; other >= FYBER_ERR_PROTOCOL - 1; other--) {
      if (strcmp(fyber_strerror(code), fyber_strerror(other)) == 0) EXPECT(code, other);
    }
  }
  EXPECT(strcmp(fyber_strerror(-1000), "unknown error"), 0);
}

int main(int count, char **arguments) {
  FILE *file = count == 2 ? fopen(arguments[1], "rb") : NULL;
  if (file == NULL) return EXIT_FAILURE;
  prepare(fread(credential, 1, sizeof credential, file));
  fclose(file);
  bad_memory();
  bad_configurations();
  bad_arguments();
  longer_structures();
  calls_from_callbacks();
  failing_callbacks();
  queues();
  trial();
  names();
  expects_panic = 1;
  fyber_planted_panic(2);
  return EXIT_FAILURE;
}
