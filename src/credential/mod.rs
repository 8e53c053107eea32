//! Turns `--cred` and `--broker` into variables, files and sockets.
