/* Each bank has four sectors of 16K, one of 64K and seven of 128K. A swap goes by whole sectors of
   one size, and DFU needs one more than ACTIVE, so the two take the first bank's seven. The
   bootloader then never reads the second bank, which PA12 can disturb. The crate `linker`
   completes this file. */
MEMORY
{
  BOOTLOADER : ORIGIN = 0x08000000, LENGTH = 48K  /* three 16K sectors */
  BOOT_STATE : ORIGIN = 0x0800C000, LENGTH = 16K  /* one sector */
  ACTIVE     : ORIGIN = 0x08020000, LENGTH = 384K /* three 128K sectors */
  DFU        : ORIGIN = 0x08080000, LENGTH = 512K /* four 128K sectors */
  STATE      : ORIGIN = 0x08100000, LENGTH = 64K  /* four 16K sectors, as in main.rs */
  CREDENTIAL : ORIGIN = 0x08110000, LENGTH = 64K  /* one sector */
  QUEUE      : ORIGIN = 0x081A0000, LENGTH = 384K /* three 128K sectors, as in main.rs */
  SRAM       : ORIGIN = 0x20000000, LENGTH = 192K
}
