/* Pages are 4K. To swap, DFU needs one more than ACTIVE. The crate `linker` completes this file. */
MEMORY
{
  BOOTLOADER : ORIGIN = 0x00000000, LENGTH = 28K
  BOOT_STATE : ORIGIN = 0x00007000, LENGTH = 4K
  ACTIVE     : ORIGIN = 0x00008000, LENGTH = 384K
  DFU        : ORIGIN = 0x00068000, LENGTH = 388K
  QUEUE      : ORIGIN = 0x000D0000, LENGTH = 128K /* as in lib.rs */
  STATE      : ORIGIN = 0x000F0000, LENGTH = 48K  /* as in lib.rs */
  CREDENTIAL : ORIGIN = 0x000FC000, LENGTH = 16K
  SRAM       : ORIGIN = 0x20000000, LENGTH = 256K
}
