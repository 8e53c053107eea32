//! Plants canaries, and shows which of them each mode lets out.
