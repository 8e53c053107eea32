//! Keeps runs, passages and events in SQLite, one database for each project.
