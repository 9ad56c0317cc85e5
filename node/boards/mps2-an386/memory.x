/* The board has no flash. QEMU loads the first program and the credential into RAM at these
   addresses. BOOT_STATE, ACTIVE and DFU are at the same offsets in the host's file slots.bin, from
   which the bootloader fills ACTIVE. The crate `linker` completes this file. */
MEMORY
{
  BOOTLOADER : ORIGIN = 0x00000000, LENGTH = 28K
  BOOT_STATE : ORIGIN = 0x00007000, LENGTH = 4K
  ACTIVE     : ORIGIN = 0x00008000, LENGTH = 384K
  DFU        : ORIGIN = 0x00068000, LENGTH = 388K
  CREDENTIAL : ORIGIN = 0x000FC000, LENGTH = 16K
  SRAM       : ORIGIN = 0x20000000, LENGTH = 256K
}
