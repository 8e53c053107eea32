//! The proxy that is the only way out of a network namespace, and the credential broker.
