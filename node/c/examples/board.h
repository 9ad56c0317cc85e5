/* What thermometer.c needs of its board. */
#ifndef BOARD_H
#define BOARD_H

#include <fyber.h>

/* Milliseconds since the start. */
uint64_t board_now(void);
/* Sends a datagram to the gateway. */
void board_send(const void *datagram, size_t length);
/* Waits for a datagram, but not past `deadline`. Returns its length, or 0. */
size_t board_receive(void *buffer, size_t size, uint64_t deadline);
/* Says which firmware is running. */
void board_describe(fyber_config *config, fyber_updates *updates);
/* Has this file run in place of the file "firmware". */
int board_install(const char *path);
/* Never returns. */
void board_restart(void);

/* From files.c, which stands in for flash, a random generator and retained RAM. */
void files_configure(fyber_config *config, fyber_updates *updates);
/* Whatever the retained RAM holds. */
const fyber_wake *files_wake(void);
void files_retain(fyber_node *node);

/* From thermometer.c. It never returns. */
void thermometer_run(void);

#endif
