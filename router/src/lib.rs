//! The query pipeline and its protocol frontends
