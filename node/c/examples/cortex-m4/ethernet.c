/* QEMU's model of a LAN9118, on its user network. There the addresses are fixed: 10.0.2.15 for
 * the board, and 10.0.2.2 for the host. */
#include "ethernet.h"

#include <stdint.h>
#include <string.h>

#define LAN(offset) (*(volatile uint32_t *)(0x40200000u + (offset)))
enum { RX_DATA = 0x00, TX_DATA = 0x20, RX_STATUS = 0x40, TX_STATUS = 0x48 };
enum { TX_CFG = 0x70, RX_FIFO_INF = 0x7c, MAC_CSR_CMD = 0xa4, MAC_CSR_DATA = 0xa8 };

#define BOARD_MAC 0x52, 0x54, 0x00, 0x12, 0x34, 0x56
#define HOST_MAC 0x52, 0x55, 10, 0, 2, 2
#define BOARD_IP 10, 0, 2, 15
#define HOST_IP 10, 0, 2, 2
enum { IP = 14, UDP = 34, PAYLOAD = 42 };

static uint32_t words[380];
static uint8_t *const frame = (uint8_t *)words;

static void put16(size_t at, size_t value) {
  frame[at] = (uint8_t)(value >> 8);
  frame[at + 1] = (uint8_t)value;
}

static size_t get16(size_t at) { return (size_t)frame[at] << 8 | frame[at + 1]; }

static void transmit(size_t length) {
  LAN(TX_DATA) = 3u << 12 | length; /* The first and the last segment. */
  LAN(TX_DATA) = length;
  for (size_t i = 0; i < (length + 3) / 4; i++) LAN(TX_DATA) = words[i];
  (void)LAN(TX_STATUS);
}

void udp_start(void) {
  /* An ARP request for our own address, from which the host learns it. */
  static const uint8_t announcement[60] = {
      HOST_MAC, BOARD_MAC, 8, 6, 0, 1, 8, 0, 6, 4, 0, 1, BOARD_MAC, BOARD_IP, 0, 0, 0, 0, 0, 0, BOARD_IP};
  LAN(MAC_CSR_DATA) = 3u << 2; /* The receiver and the transmitter. */
  LAN(MAC_CSR_CMD) = 1u << 31 | 1;
  LAN(TX_CFG) = 1u << 1;
  memcpy(frame, announcement, sizeof announcement);
  transmit(sizeof announcement);
}

void udp_send(const void *payload, size_t length) {
  static const uint8_t headers[PAYLOAD] = {
      HOST_MAC, BOARD_MAC, 8, 0, 0x45, 0, 0, 0, 0, 0, 0, 0, 64, 17, 0, 0, BOARD_IP, HOST_IP};
  size_t sum = 0;
  memcpy(frame, headers, sizeof headers);
  memcpy(frame + PAYLOAD, payload, length);
  put16(IP + 2, PAYLOAD - IP + length);
  for (size_t at = IP; at < UDP; at += 2) sum += get16(at);
  put16(IP + 10, ~(sum + (sum >> 16)));
  put16(UDP, PORT);
  put16(UDP + 2, PORT);
  put16(UDP + 4, PAYLOAD - UDP + length);
  transmit(PAYLOAD + length);
}

size_t udp_receive(void *payload, size_t size) {
  if ((LAN(RX_FIFO_INF) >> 16 & 0xff) == 0) return 0;
  size_t received = LAN(RX_STATUS) >> 16 & 0x3fff;
  for (size_t i = 0; i < (received + 3) / 4; i++) words[i % (sizeof words / 4)] = LAN(RX_DATA);
  size_t length = get16(UDP + 4) - (PAYLOAD - UDP);
  if (get16(12) != 0x0800 || frame[IP] != 0x45 || frame[IP + 9] != 17) return 0;
  if (length > size || PAYLOAD + length > sizeof words) return 0;
  memcpy(payload, frame + PAYLOAD, length);
  return length;
}
