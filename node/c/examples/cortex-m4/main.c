/* The thermometer on a bare Cortex-M4: QEMU's mps2-an386. Its files are the host's, by semihosting. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../board.h"
#include "ethernet.h"

#define REGISTER(address) (*(volatile uint32_t *)(address))
#define PAINT 0xa5a5a5a5u

extern uint32_t data_start[], data_end[], data_in_flash[], end[], stack_start[], stack_end[];
extern void initialise_monitor_handles(void);
extern int _rename(const char *from, const char *to);

FYBER_DEFINE_STAMP(stamp, "cortex-m4", "unsigned");

static volatile uint64_t milliseconds;

static void tick(void) { milliseconds++; }

uint64_t board_now(void) {
  __asm__ volatile("cpsid i" ::: "memory");
  uint64_t now = milliseconds;
  __asm__ volatile("cpsie i" ::: "memory");
  return now;
}

void board_send(const void *datagram, size_t length) { udp_send(datagram, length); }

size_t board_receive(void *buffer, size_t size, uint64_t deadline) {
  size_t length;
  while ((length = udp_receive(buffer, size)) == 0 && board_now() < deadline) __asm__ volatile("wfi");
  return length;
}

void board_describe(fyber_config *config, fyber_updates *updates) {
  config->firmware = stamp.version;
  updates->stamp = &stamp;
  updates->address = 0;
}

int board_install(const char *path) { return _rename(path, "firmware"); }

/* The script `run` starts QEMU again. */
void board_restart(void) {
  const uint32_t *lowest = stack_start;
  while (*lowest == PAINT) lowest++;
  printf("restarting; the stack took %u bytes\n", (unsigned)((uintptr_t)stack_end - (uintptr_t)lowest));
  exit(EXIT_SUCCESS);
}

void reset(void) {
  REGISTER(0xe000ed88) |= 0xfu << 20; /* The floating-point unit. */
  memcpy(data_start, data_in_flash, (uintptr_t)data_end - (uintptr_t)data_start);
  memset(data_end, 0, (uintptr_t)end - (uintptr_t)data_end);
  for (volatile uint32_t *word = stack_start; (uintptr_t)word < (uintptr_t)stack_end - 256; word++) {
    *word = PAINT;
  }
  REGISTER(0xe000e014) = 25000 - 1; /* SysTick, each millisecond. */
  REGISTER(0xe000e010) = 7;
  initialise_monitor_handles();
  setvbuf(stdout, NULL, _IOLBF, 0);
  udp_start();
  thermometer_run();
}

__attribute__((section(".vectors"), used)) static const uintptr_t vectors[16] = {
    [0] = (uintptr_t)stack_end,
    [1] = (uintptr_t)reset,
    [3] = (uintptr_t)abort,
    [15] = (uintptr_t)tick,
};
