/* The board has no flash: QEMU loads the image and the credential into RAM at these addresses. */
MEMORY
{
  FLASH      : ORIGIN = 0x00000000, LENGTH = 384K
  CREDENTIAL : ORIGIN = 0x000FC000, LENGTH = 16K
  RAM        : ORIGIN = 0x20000000, LENGTH = 256K
}

__credential_start = ORIGIN(CREDENTIAL);
__credential_end = ORIGIN(CREDENTIAL) + LENGTH(CREDENTIAL);
