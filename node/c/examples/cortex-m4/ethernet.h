/* Stands in for an IP stack: UDP to one port of QEMU's host. */
#ifndef ETHERNET_H
#define ETHERNET_H

#include <stddef.h>

void udp_start(void);
void udp_send(const void *payload, size_t length);
/* Returns the length of a datagram that has arrived, or 0. */
size_t udp_receive(void *payload, size_t size);

#endif
