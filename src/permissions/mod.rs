//! Allow, ask and deny rules on commands and paths.
