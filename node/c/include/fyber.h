/* A Fyber node for C firmware. docs/c.md is the manual. Fyber is a research KEM: not standardised,
 * and without independent cryptanalysis.
 *
 * - A function returns 0 or more, or else a negative FYBER_ERR_ code. Later versions may add codes.
 * - Zero a structure and set its struct_size, also one that is only filled in. Zero is each
 *   field's default, and later versions add fields only at the end.
 * - Text is UTF-8 and ends with a NUL. `now` is milliseconds on a clock that never goes back.
 * - A callback returns 0 for success. It must return, and may not call its own node.
 * - One node must not be used by two threads at once. Different nodes share nothing.
 */

#ifndef FYBER_H
#define FYBER_H

/* cbindgen made this file from node/c/src. */

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The CMake target defines these two as the library was built. The defaults suit any build. */
#ifndef FYBER_DIMENSION
#define FYBER_DIMENSION 1152
#endif
#ifndef FYBER_UPDATES
#define FYBER_UPDATES 1
#endif
#define FYBER_POINTER_SIZE sizeof(void *)

/* Defines the stamp that `fyber update sign` fills in, from two strings of at most 31 bytes. An image
 * must have exactly one. */
#define FYBER_DEFINE_STAMP(name, board, version)                                                   \
  const fyber_stamp name = {                                                                       \
    {0xf7, 0x1c, 'f', 'y', 'b', 'e', 'r', ' ', 's', 't', 'a', 'm', 'p', 0xa5, 0x9e, 0x01},         \
    {0}, board, version}

// The room for the longest command, and a NUL.
#define FYBER_COMMAND_SIZE 513

// The command has run.
#define FYBER_COMMAND_DONE 0

// It has not.
#define FYBER_COMMAND_FAILED 1

// Nobody knows.
#define FYBER_COMMAND_UNKNOWN 2

// The cause of the reset is not reported.
#define FYBER_RESET_UNREPORTED 0

// The chip cannot tell.
#define FYBER_RESET_UNKNOWN 1

// The power came on.
#define FYBER_RESET_POWER_ON 2

// The supply sagged.
#define FYBER_RESET_BROWN_OUT 3

// The reset pin.
#define FYBER_RESET_PIN 4

// The firmware asked for it.
#define FYBER_RESET_SOFTWARE 5

// The watchdog ran out.
#define FYBER_RESET_WATCHDOG 6

// The processor locked up.
#define FYBER_RESET_LOCKUP 7

// A deep sleep ended.
#define FYBER_RESET_WAKE 8

// A panic or a failed assertion, at `reset_address`.
#define FYBER_RESET_PANIC 9

// A fault, at `reset_address`.
#define FYBER_RESET_FAULT 10

// The application takes the operator's settings, and so must answer each.
#define FYBER_TAKES_SETTINGS 1

// A pointer that is needed is null.
#define FYBER_ERR_NULL -1

// A buffer, or the node's memory, is too short.
#define FYBER_ERR_TOO_SHORT -2

// The node's memory, or a structure, is not aligned.
#define FYBER_ERR_MISALIGNED -3

// A structure's `struct_size` is not set.
#define FYBER_ERR_STRUCT_SIZE -4

// A text is not UTF-8.
#define FYBER_ERR_UTF8 -5

// A value is out of range.
#define FYBER_ERR_INVALID -6

// This version or this build of the library lacks what was asked for.
#define FYBER_ERR_UNSUPPORTED -7

// The call came from inside one of the node's callbacks.
#define FYBER_ERR_IN_CALLBACK -8

// The node has not been started, or has been stopped or moved.
#define FYBER_ERR_NOT_STARTED -9

// The memory holds a node that is running.
#define FYBER_ERR_IN_USE -10

// A reading comes after `fyber_retain`.
#define FYBER_ERR_ASLEEP -11

// The callback for randomness failed.
#define FYBER_ERR_RANDOM -12

// A callback for flash failed.
#define FYBER_ERR_FLASH -13

// The state's flash has no room.
#define FYBER_ERR_FLASH_FULL -14

// What flash holds is damaged.
#define FYBER_ERR_FLASH_DAMAGED -15

// Flash was written with another size, or by newer software. It is left untouched.
#define FYBER_ERR_FLASH_FORMAT -16

// The credential is blank, damaged or too new.
#define FYBER_ERR_CREDENTIAL -17

// The credential or the gateway allows none of the node's suites.
#define FYBER_ERR_NO_SUITE -18

// There will be room once the gateway has acknowledged earlier readings.
#define FYBER_ERR_QUEUE_FULL -19

// A reading's name is empty, too long, or has control characters.
#define FYBER_ERR_NAME -20

// A reading's unit is too long, or has control characters.
#define FYBER_ERR_UNIT -21

// A reading's text is too long, or its number is not finite.
#define FYBER_ERR_VALUE -22

// A reading's time is not in the years 1970 to 9999.
#define FYBER_ERR_TIME -23

// A datagram was malformed, forged, repeated or late. Bad links produce all of these.
#define FYBER_ERR_DROPPED -24

// The gateway is out of reach, or the credential is for another.
#define FYBER_ERR_NO_ANSWER -25

// The link loses too much to finish an exchange.
#define FYBER_ERR_NO_PROGRESS -26

// The device is not enrolled, is revoked or suspended, or has another key at the gateway.
#define FYBER_ERR_REFUSED -27

// The gateway is busy, or cannot write to its store.
#define FYBER_ERR_GATEWAY_BUSY -28

// The gateway's answer makes no sense to this node.
#define FYBER_ERR_PROTOCOL -29

// The bytes of memory that a node needs.
#define FYBER_NODE_SIZE (((4160 + ((13 * FYBER_DIMENSION) / 4)) + (48 * FYBER_POINTER_SIZE)) + (FYBER_UPDATES * (336 + (32 * FYBER_POINTER_SIZE))))

// Their alignment, which an array of `uint64_t` has.
#define FYBER_NODE_ALIGNMENT 8

// The most bytes in a datagram.
#define FYBER_MAX_DATAGRAM 1232

// No value: a setting has been removed.
#define FYBER_NONE 0

// The value is in `integer`.
#define FYBER_INTEGER 1

// The value is in `integer`, and 0 is false.
#define FYBER_BOOLEAN 2

// The value is in `float32`.
#define FYBER_FLOAT32 3

// The value is in `float64`.
#define FYBER_FLOAT64 4

// The value is in `text`.
#define FYBER_TEXT 5

// `time` is the reading's age in milliseconds. The node needs no calendar for that.
#define FYBER_TIME_AGE 0

// `time` is milliseconds since 1970.
#define FYBER_TIME_UNIX 1

// Nobody knows when it was taken.
#define FYBER_TIME_UNKNOWN 2

// The bytes of RAM that a node keeps through deep sleep.
#define FYBER_RETAINED_SIZE 512

// `slept_ms` is known. Without it the node's timers have stood still.
#define FYBER_WAKE_TIMED 1

// The image is kept where it can be copied, such as in a file. Its use is then noted in flash.
#define FYBER_WAKE_NOTE_USE 2

// The `deadline` of a node that waits for nothing.
#define FYBER_NEVER UINT64_MAX

// Anything else. Later versions may add kinds.
#define FYBER_EVENT_OTHER 0

// The gateway has answered in a new session.
#define FYBER_EVENT_CONNECTED 1

// An attempt has failed. The node tries again by itself.
#define FYBER_EVENT_FAILED 2

// An update has taken a step.
#define FYBER_EVENT_UPDATE 3

// The most keys that may sign updates.
#define FYBER_MAX_KEYS 4

// The room for a manifest and its signature, with keys of ML-DSA-44 or 65.
#define FYBER_UPDATE_BUFFER_SIZE 3501

// The same if a key is of ML-DSA-87.
#define FYBER_UPDATE_BUFFER_SIZE_87 4819

// Download and install, as after each start.
#define FYBER_CONSENT_INSTALL 0

// Download, but put off the restart.
#define FYBER_CONSENT_DOWNLOAD 1

// Put off both, as on a low battery.
#define FYBER_CONSENT_NOTHING 2

// A running node. It lies in the memory that `fyber_init` was given, and cannot be moved or copied.
typedef struct fyber_node fyber_node;

// One named value. Without a time, it was taken just now.
typedef struct fyber_reading {
  // `sizeof` this structure.
  size_t struct_size;
  // 1 to 64 bytes.
  const char *name;
  // At most 16 bytes, such as SenML's "Cel"; or null.
  const char *unit;
  // At most 256 bytes.
  const char *text;
  // Which field has the value: from `FYBER_INTEGER` to `FYBER_TEXT`.
  uint32_t kind;
  // A finite number.
  float float32;
  // A finite number.
  double float64;
  // A whole number, or a truth.
  int64_t integer;
  // See `time_kind`.
  uint64_t time;
  // A `FYBER_TIME_` constant.
  uint32_t time_kind;
} fyber_reading;

// A value that the operator has set for this device, or has removed.
typedef struct fyber_setting {
  // `sizeof` this structure.
  size_t struct_size;
  // Which field has the value. It is never `FYBER_FLOAT32`; with `FYBER_NONE`, go back to the default.
  uint32_t kind;
  // A whole number, or a truth.
  int64_t integer;
  // A finite number.
  double float64;
  // Its key.
  char key[33];
  // A text.
  char text[129];
} fyber_setting;

// Fills `bytes` from a cryptographic generator. It has the shape of mbedTLS's `f_rng`.
typedef int (*fyber_random_fn)(void *context, uint8_t *bytes, size_t length);

// Reads any bytes. Flash with ECC cannot read a word whose write the power has cut short: for that
// it must return `FYBER_ERR_FLASH_DAMAGED`, or the node cannot start.
typedef int (*fyber_read_fn)(void *context, uint32_t offset, uint8_t *bytes, size_t length);

// Writes whole words that are erased, from bytes that are aligned to 4, and returns once they are durable.
typedef int (*fyber_write_fn)(void *context, uint32_t offset, const uint8_t *bytes, size_t length);

// Fills whole pages with 0xff, and returns once that is durable.
typedef int (*fyber_erase_fn)(void *context, uint32_t offset, size_t length);

// A partition of NOR flash. Offsets count from its start, and no word is written twice between erases.
typedef struct fyber_flash {
  // `sizeof` this structure.
  size_t struct_size;
  // For the callbacks.
  void *context;
  // Required.
  fyber_read_fn read;
  // Required.
  fyber_write_fn write;
  // Required.
  fyber_erase_fn erase;
  // Its bytes: whole pages. For state and queue, erase it after changing this.
  uint32_t size;
  // The bytes that one erase clears: a power of two.
  uint32_t page_size;
  // The bytes in a word. It must divide CMake's `FYBER_WRITE_SIZE`, which is 16 by default, or
  // for a slot of updates 32.
  size_t write_size;
} fyber_flash;

// Has the first `size` bytes of the slot run from the next reset on. They have just been read back,
// and are as they were signed. Even if it fails, the node leaves the slot alone until its next start.
typedef int (*fyber_install_fn)(void *context, uint32_t size, uint64_t sequence);

// Returns 1 if a reset would bring back the firmware before this one, 0 if not, or a negative failure.
typedef int (*fyber_is_on_trial_fn)(void *context);

// Ends the trial, so that the running firmware stays.
typedef int (*fyber_confirm_fn)(void *context);

// A public key of ML-DSA, as `fyber update c-key` prints it.
typedef struct fyber_key {
  // They must stay while the node runs.
  const uint8_t *bytes;
  // Their number.
  size_t size;
} fyber_key;

// What an image says of itself. Make one with `FYBER_DEFINE_STAMP`, and leave reading it to the node.
typedef struct fyber_stamp {
  // By which the signer finds it.
  uint8_t magic[16];
  // What the signer fills in.
  uint8_t sequence_and_size[12];
  // The hardware that the image is for.
  char board[32];
  // The image's name for people.
  char version[32];
} fyber_stamp;

// The running firmware, a slot for the next, and the bootloader that swaps them. What this points
// to must stay while the node runs, except `slot` and the array `keys`.
typedef struct fyber_updates {
  // `sizeof` this structure.
  size_t struct_size;
  // Where an image is written. The node erases only the pages that it fills.
  const struct fyber_flash *slot;
  // For the four callbacks.
  void *context;
  // Reads the running image, for a patch. Without it, images come whole.
  fyber_read_fn read_running;
  // Required.
  fyber_install_fn install;
  // Null for a bootloader that cannot revert.
  fyber_is_on_trial_fn is_on_trial;
  // Required with `is_on_trial`.
  fyber_confirm_fn confirm;
  // Any one may sign an update. Give two or more, so that one which is lost can be replaced.
  const struct fyber_key *keys;
  // From 1 to `FYBER_MAX_KEYS`.
  size_t key_count;
  // For the node's own use.
  void *buffer;
  // At least `FYBER_UPDATE_BUFFER_SIZE`.
  size_t buffer_size;
  // The running image's stamp. If it is null, images are signed with `--raw`, and `board`,
  // `sequence` and `size` stand in for it.
  const struct fyber_stamp *stamp;
  // The board that an image must be signed for.
  const char *board;
  // The running image's length, or 0 if that is not known.
  uint32_t size;
  // With a stamp: the address that an image must be linked for.
  uint32_t address;
  // How long new firmware may take to reach a gateway and to be approved; half an hour by default.
  uint32_t trial_s;
  // The sequence that the running image was signed with. It keeps older images out, so it must be
  // part of the image rather than stored state.
  uint64_t sequence;
} fyber_updates;

// What a node is started with. The structures are copied. Only what says so must outlive the call.
typedef struct fyber_config {
  // `sizeof` this structure.
  size_t struct_size;
  // The file that `fyber device add` wrote; anything may follow it. It must stay while the node runs.
  const void *credential;
  // The bytes at `credential`.
  size_t credential_size;
  // Required.
  fyber_random_fn random;
  // For `random`.
  void *random_context;
  // For the ticket, keys and settings: an even number of pages, from 2 KiB to 1 MiB. Required.
  const struct fyber_flash *state;
  // For readings that wait: three pages or more. If it is null, they wait in `queue_memory`.
  const struct fyber_flash *queue;
  // Whole KiB, three or more, that stay while the node runs. A reset loses what waits there.
  void *queue_memory;
  // The bytes at `queue_memory`.
  size_t queue_memory_size;
  // Required in a library with updates, and refused in any other.
  const struct fyber_updates *updates;
  // The version for the operator, in at most 32 bytes that stay while the node runs. A stamp's
  // version takes its place.
  const char *firmware;
  // The suites to use of those linked, with commas between their names; all by default.
  const char *suites;
  // If not null, a failure of `fyber_init` may leave more of its cause here, as text.
  char *detail;
  // The bytes at `detail`.
  size_t detail_size;
  // `FYBER_TAKES_SETTINGS`, or 0.
  uint32_t flags;
  // The largest UDP payload, from 64 to 1232, which is the default.
  uint32_t datagram_size;
  // How many addresses the gateway has, at most 255; 1 by default.
  uint32_t gateways;
  // The wait for an answer until the round trip is known; a second by default.
  uint32_t first_timeout_ms;
  // The longest pause between attempts to reach the gateway; an hour by default.
  uint32_t max_backoff_s;
  // How often the node expects to report. The gateway calls it overdue when it does not.
  uint32_t report_interval_s;
  // Asks for commands after this long without traffic; never by default.
  uint32_t poll_interval_s;
  // How long a reading may wait for others, so that one use of the link carries them all.
  uint32_t hold_s;
  // At most this many datagrams, up to 255, in each `pacing_interval_ms`; no limit by default.
  uint32_t pacing_burst;
  // At most a minute.
  uint32_t pacing_interval_ms;
  // A `FYBER_RESET_` constant. With updates, it tells a crash on trial from a power cut.
  uint32_t reset_cause;
  // Where a panic or a fault happened.
  uint32_t reset_address;
} fyber_config;

// The end of a deep sleep.
typedef struct fyber_wake {
  // `sizeof` this structure.
  size_t struct_size;
  // Where `fyber_retain` wrote. If it holds anything else, the node just boots. It is erased, unless
  // the configuration or the flash is refused first: then try again, or erase it yourself.
  void *image;
  // At least `FYBER_RETAINED_SIZE`.
  size_t image_size;
  // `FYBER_WAKE_` flags.
  uint32_t flags;
  // The time, on a clock that may have started again.
  uint64_t now;
  // How long it is since `fyber_retain`.
  uint64_t slept_ms;
} fyber_wake;

// A node's state. Counters run from its start, and each flag is 0 or 1.
typedef struct fyber_status {
  // `sizeof` this structure.
  size_t struct_size;
  // When `fyber_poll_transmit` is next due, if nothing else happens first.
  uint64_t deadline;
  // The readings that are not yet acknowledged.
  uint64_t queued;
  // The readings that the gateway has stored.
  uint64_t acknowledged;
  // UDP payload sent.
  uint64_t bytes_sent;
  // UDP payload received.
  uint64_t bytes_received;
  // Datagrams ignored.
  uint64_t dropped;
  // Rises with each step forward, so that an application can time out on a lack of them.
  uint64_t progress;
  // Seconds since 1970 by the gateway's clock, or 0.
  uint64_t gateway_time;
  // Deep sleeps since the last boot. It is 0 after a waking whose image was of no use.
  uint32_t wakes;
  // No answer is awaited, so the radio may be off until the deadline or the next reading.
  uint8_t may_sleep;
  // Every reading is acknowledged and no command waits, so a power cut loses nothing.
  uint8_t is_settled;
  // The device must be reset, to run an update or to go back from one.
  uint8_t wants_restart;
  // An update will go on within a minute, so staying awake finishes it sooner.
  uint8_t is_updating;
  // The firmware is new, and any reset would bring back the old one.
  uint8_t is_on_trial;
} fyber_status;

// Something worth a line in a log. No event needs an answer.
typedef struct fyber_event {
  // `sizeof` this structure.
  size_t struct_size;
  // A `FYBER_EVENT_` constant.
  uint32_t kind;
  // The code of a failure, or 0.
  int error;
  // The line.
  char text[96];
} fyber_event;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Copies a command to `buffer`, which has `FYBER_COMMAND_SIZE` bytes, with a NUL after it. It returns 1
// and sets `*length`, unless that is null; or 0 if there is none. A command may hold any bytes.
//
// Each is given once, also across power cuts, and the next comes only after `fyber_finish_command`.
int fyber_take_command(struct fyber_node *node,
                       uint64_t now,
                       void *buffer,
                       size_t size,
                       size_t *length);

// Reports how the command that was taken went, by a `FYBER_COMMAND_` constant. The operator sees the
// first 128 bytes of `result`, which may be null if `length` is 0.
int fyber_finish_command(struct fyber_node *node,
                         uint32_t outcome,
                         const void *result,
                         size_t length);

// Asks for no more commands until the next start, so that they wait at the gateway.
int fyber_stop_taking_commands(struct fyber_node *node);

// Names a code. The text is static, and never null.
const char *fyber_strerror(int code);

// Runs the timers, and writes the next datagram into `buffer`, which should hold `datagram_size` bytes.
// Call it until it returns 0: after any other call, and at the `deadline`. A send that fails is
// just a lost datagram.
//
// It returns the length, and sets `*gateway`, unless that is null, to the index of the address to
// send to. With nothing to send, it reports once any callback for randomness or flash that
// has failed meanwhile. The node goes on regardless.
int fyber_poll_transmit(struct fyber_node *node,
                        uint64_t now,
                        void *buffer,
                        size_t size,
                        uint8_t *gateway);

// Takes in a datagram from the address with the index `gateway`. It is decrypted in place.
int fyber_receive(struct fyber_node *node,
                  uint64_t now,
                  void *datagram,
                  size_t length,
                  uint8_t gateway);

// Asks the gateway for commands and settings, even without a reading to send. A boot implies this.
int fyber_check_in(struct fyber_node *node);

// The application defines this. It is called if the library finds a bug in itself, and should
// reset the device. If it returns, the library spins.
extern void fyber_panic(void);

// Queues a reading. One that is accepted is sent until the gateway has stored it.
int fyber_submit(struct fyber_node *node, uint64_t now, const struct fyber_reading *reading);

// Lets the queued readings leave without waiting out `hold_s`, as for an alarm.
int fyber_send_now(struct fyber_node *node);

// Gives the date, if the device is sure of it, so that readings keep their times through a reset.
int fyber_set_time(struct fyber_node *node, uint64_t now, uint64_t unix_ms);

// Changes `report_interval_s` until the next start, and tells the gateway.
int fyber_set_report_interval(struct fyber_node *node, uint32_t interval_s);

// Returns 1 and the next setting, or 0 if there is none. After each start the stored ones come at once,
// and then each change. The next comes only after `fyber_finish_setting`.
int fyber_take_setting(struct fyber_node *node,
                       struct fyber_setting *setting);

// Accepts and stores the setting that was taken if `rejection` is null. Otherwise the operator sees the
// first 64 bytes of that.
int fyber_finish_setting(struct fyber_node *node,
                         const char *rejection);

// Takes no more settings until the next start. One that is not finished stays pending.
int fyber_stop_taking_settings(struct fyber_node *node);

// Starts a node as `fyber_init` does, but in the session that `fyber_retain` left, and without a write
// to flash. Firmware that calls neither of the two is smaller.
int fyber_init_from_sleep(struct fyber_node **node,
                          void *memory,
                          size_t size,
                          const struct fyber_config *config,
                          const struct fyber_wake *wake);

// Moves the session into RAM that survives deep sleep. The node then takes and sends nothing.
// Wait for `may_sleep` first, and stay awake on trial. With `queue_memory`, also wait until nothing is
// `queued`, since those readings are lost.
//
// The image must never be copied, unless each waking has `FYBER_WAKE_NOTE_USE`: a copy that is put
// back would use keys and nonces twice.
int fyber_retain(struct fyber_node *node,
                 uint64_t now,
                 void *memory,
                 size_t size);

// Starts a node in `memory`, and sets `*node`. The memory has `FYBER_NODE_SIZE` bytes, and is zeroed,
// as a static array is and as `fyber_deinit` leaves it. This counts a boot in flash.
int fyber_init(struct fyber_node **node,
               void *memory,
               size_t size,
               const struct fyber_config *config);

// Stops a node, and zeroes its keys. Readings that wait in flash stay there.
int fyber_deinit(struct fyber_node *node);

// Fills `status`.
int fyber_get_status(struct fyber_node *node, uint64_t now, struct fyber_status *status);

// Returns 1 and the oldest of the last eight events, or 0 if there is none.
int fyber_poll_event(struct fyber_node *node, struct fyber_event *event);

// Puts off the download or the restart, or allows them again, by a `FYBER_CONSENT_` constant.
int fyber_set_update_consent(struct fyber_node *node, uint32_t consent);

// Says that this firmware works; call it after each start. A trial ends once the firmware has also
// reached a gateway. Without updates it does nothing.
int fyber_approve_firmware(struct fyber_node *node);

// Ends a trial at once, for a revert. The image is not tried again until the operator says so.
int fyber_reject_firmware(struct fyber_node *node);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* FYBER_H */
