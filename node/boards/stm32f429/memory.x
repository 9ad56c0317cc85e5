/* The image starts at the first sector and runs without a bootloader. To add embassy-boot, move
   FLASH to 0x08020000 and give it the three regions in the comment; nothing that the node stores
   has to move. All that is written at run time is in the second bank.

   BOOTLOADER       0x08000000, 64K
   BOOTLOADER_STATE 0x08010000, 64K
   DFU              0x08120000, 512K */
MEMORY
{
  FLASH      : ORIGIN = 0x08000000, LENGTH = 384K
  STATE      : ORIGIN = 0x08100000, LENGTH = 64K  /* four 16K sectors, as in main.rs */
  CREDENTIAL : ORIGIN = 0x08110000, LENGTH = 64K  /* one sector */
  QUEUE      : ORIGIN = 0x081A0000, LENGTH = 384K /* three 128K sectors, as in main.rs */
  RAM        : ORIGIN = 0x20000000, LENGTH = 192K
}

__credential_start = ORIGIN(CREDENTIAL);
__credential_end = ORIGIN(CREDENTIAL) + LENGTH(CREDENTIAL);
