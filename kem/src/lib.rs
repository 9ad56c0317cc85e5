//! Fyber, a research post-quantum KEM.
#![no_std]
