//! The HTTP listener
