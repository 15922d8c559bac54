// Makes the file FAT_BINARY available as the read-only array SYMBOL. The 64-bit word before it is the distance to
// NEWER_FAT_BINARY, which serves the GPUs that the first does not, or zero if there is none.
  .section .rodata
  .balign 64
  .skip 56
#ifdef NEWER_FAT_BINARY
  .quad newer - SYMBOL
#else
  .quad 0
#endif
  .globl SYMBOL
  .hidden SYMBOL
SYMBOL:
  .incbin FAT_BINARY
#ifdef NEWER_FAT_BINARY
  .balign 64
newer:
  .incbin NEWER_FAT_BINARY
#endif
  .section .note.GNU-stack, "", %progbits
