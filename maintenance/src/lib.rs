//! The loop that keeps tables fast
