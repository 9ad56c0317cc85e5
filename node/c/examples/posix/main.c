/* The thermometer on Linux, over a UDP socket. Usage: ./firmware HOST PORT */
#define _POSIX_C_SOURCE 200809L
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "../board.h"

static int gateway;
static char **arguments;

uint64_t board_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

void board_send(const void *datagram, size_t length) { send(gateway, datagram, length, 0); }

size_t board_receive(void *buffer, size_t size, uint64_t deadline) {
  struct pollfd ready = {.fd = gateway, .events = POLLIN};
  uint64_t now = board_now(), wait = deadline > now ? deadline - now : 0;
  if (poll(&ready, 1, wait < 60000 ? (int)wait : 60000) <= 0) return 0;
  ssize_t length = recv(gateway, buffer, size, MSG_DONTWAIT);
  return length > 0 ? (size_t)length : 0;
}

/* An executable is signed as it is, with --raw, so the build gives it its sequence. */
void board_describe(fyber_config *config, fyber_updates *updates) {
  config->firmware = VERSION;
  updates->board = "posix";
  updates->sequence = SEQUENCE;
}

int board_install(const char *path) { return chmod(path, 0700) || rename(path, "firmware"); }

void board_restart(void) {
  for (int descriptor = 3; descriptor < 64; descriptor++) close(descriptor);
  execv("firmware", arguments);
  perror("firmware");
  _exit(EXIT_FAILURE);
}

int main(int count, char **given) {
  struct addrinfo wanted = {.ai_socktype = SOCK_DGRAM}, *found;
  if (count != 3 || getaddrinfo(given[1], given[2], &wanted, &found) != 0) {
    fputs("usage: ./firmware HOST PORT, beside device.cred\n", stderr);
    return EXIT_FAILURE;
  }
  gateway = socket(found->ai_family, SOCK_DGRAM, 0);
  if (gateway < 0 || connect(gateway, found->ai_addr, found->ai_addrlen) != 0) {
    perror(given[1]);
    return EXIT_FAILURE;
  }
  freeaddrinfo(found);
  arguments = given;
  /* The files hold the device's keys. */
  umask(077);
  setvbuf(stdout, NULL, _IOLBF, 0);
  thermometer_run();
}
