/* Files in the current folder stand in for flash and retained RAM. Put your chip's drivers here.
 * They outlast the program, but nothing syncs them, so they may not outlast a power cut. */
#include <stdio.h>
#include <stdlib.h>

#include "board.h"

#define PAGE 4096u

static uint8_t retained[FYBER_RETAINED_SIZE];

static FILE *open_file(const char *path, const char *mode) {
  FILE *file = fopen(path, mode);
  if (file == NULL) {
    printf("cannot open %s\n", path);
    exit(EXIT_FAILURE);
  }
  return file;
}

static int read_at(void *file, uint32_t offset, uint8_t *bytes, size_t length) {
  return fseek(file, (long)offset, SEEK_SET) || fread(bytes, 1, length, file) != length;
}

static int write_at(void *file, uint32_t offset, const uint8_t *bytes, size_t length) {
  return fseek(file, (long)offset, SEEK_SET) || fwrite(bytes, 1, length, file) != length || fflush(file);
}

static int erase_at(void *file, uint32_t offset, size_t length) {
  if (fseek(file, (long)offset, SEEK_SET)) return -1;
  while (length-- > 0) {
    if (fputc(0xff, file) == EOF) return -1;
  }
  return fflush(file);
}

static int fill_random(void *file, uint8_t *bytes, size_t length) {
  return fread(bytes, 1, length, file) != length;
}

static fyber_flash open_flash(const char *path, uint32_t pages) {
  fyber_flash flash = {
      .struct_size = sizeof flash,
      .context = fopen(path, "r+b"),
      .read = read_at,
      .write = write_at,
      .erase = erase_at,
      .size = pages * PAGE,
      .page_size = PAGE,
      .write_size = 4,
  };
  if (flash.context == NULL) erase_at(flash.context = open_file(path, "w+b"), 0, flash.size);
  return flash;
}

/* A bootloader would be asked to swap the slots here. */
static int install(void *running, uint32_t size, uint64_t sequence) {
  FILE *slot = open_file("slot.bin", "rb"), *next = open_file("firmware.new", "wb");
  int byte = 0;
  (void)running, (void)sequence;
  while (size > 0 && (byte = fgetc(slot)) != EOF && fputc(byte, next) != EOF) size--;
  fclose(slot);
  return fclose(next) || size > 0 || board_install("firmware.new");
}

void files_configure(fyber_config *config, fyber_updates *updates) {
  static uint8_t credential[16 * 1024];
  static fyber_flash state, queue, slot;

  FILE *file = open_file("device.cred", "rb");
  config->credential = credential;
  config->credential_size = fread(credential, 1, sizeof credential, file);
  fclose(file);
  config->random = fill_random;
  config->random_context = open_file("/dev/urandom", "rb");
  state = open_flash("state.bin", 12);
  queue = open_flash("queue.bin", 8);
  config->state = &state;
  config->queue = &queue;

  if (config->updates != NULL) {
    slot = open_flash("slot.bin", 256);
    updates->slot = &slot;
    updates->context = open_file("firmware", "rb");
    updates->read_running = read_at;
    updates->install = install;
    fseek(updates->context, 0, SEEK_END);
    updates->size = (uint32_t)ftell(updates->context);
  }
}

const fyber_wake *files_wake(void) {
  static const fyber_wake wake = {
      .struct_size = sizeof wake,
      .image = retained,
      .image_size = sizeof retained,
      .flags = FYBER_WAKE_NOTE_USE,
  };
  FILE *file = fopen("retained.bin", "rb");
  if (file != NULL) {
    if (fread(retained, sizeof retained, 1, file) != 1) puts("the retained session is lost");
    fclose(file);
    remove("retained.bin");
  }
  return &wake;
}

void files_retain(fyber_node *node) {
  FILE *file = open_file("retained.bin", "wb");
  fyber_retain(node, board_now(), retained, sizeof retained);
  fwrite(retained, sizeof retained, 1, file);
  fclose(file);
}
