//! Every engine gives PostgreSQL's answer.

mod answer;
mod corpus;
mod deployment;
mod postgresql;
mod random;
mod script;
mod tpch;
mod traps;
mod verdicts;
