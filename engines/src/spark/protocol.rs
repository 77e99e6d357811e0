//! The part of Spark Connect's messages that we use, with the field numbers of `spark/connect/*.proto`.
//!
//! A member of a `oneof` is written as an optional field, which is the same on the wire.

use std::collections::HashMap;

use bytes::Bytes;
use prost::Message;

pub(super) const INTERRUPT_BY_OPERATION_ID: i32 = 3;

#[derive(Clone, PartialEq, Message)]
pub(super) struct Empty {}

/// Any message whose only field of interest is a string numbered 1: `UserContext`, `SQL`, `SqlCommand`, `KeyValue`,
/// `GetAll`, `SparkVersion` and `ReleaseUntil`.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Text {
    #[prost(string, tag = "1")]
    pub text: String,
}

impl Text {
    pub fn some(text: impl Into<String>) -> Option<Self> {
        Some(Self { text: text.into() })
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Plan {
    #[prost(message, optional, tag = "1")]
    pub root: Option<Relation>,
    #[prost(message, optional, tag = "2")]
    pub command: Option<Command>,
}

impl Plan {
    pub fn query(sql: &str) -> Self {
        Self { root: Some(Relation { sql: Text::some(sql), local_relation: None }), command: None }
    }

    pub fn command(sql: &str) -> Self {
        Self { root: None, command: Some(Command { sql_command: Text::some(sql) }) }
    }
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Relation {
    #[prost(message, optional, tag = "10")]
    pub sql: Option<Text>,
    #[prost(message, optional, tag = "11")]
    pub local_relation: Option<LocalRelation>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct LocalRelation {
    #[prost(bytes = "bytes", tag = "1")]
    pub data: Bytes,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Command {
    #[prost(message, optional, tag = "5")]
    pub sql_command: Option<Text>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ExecutePlanRequest {
    #[prost(message, optional, tag = "3")]
    pub plan: Option<Plan>,
    #[prost(string, tag = "4")]
    pub client_type: String,
    #[prost(message, repeated, tag = "5")]
    pub request_options: Vec<RequestOption>,
    #[prost(string, tag = "6")]
    pub operation_id: String,
    #[prost(string, repeated, tag = "7")]
    pub tags: Vec<String>,
    #[prost(string, optional, tag = "8")]
    pub observed_session_id: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct RequestOption {
    #[prost(message, optional, tag = "1")]
    pub reattach_options: Option<ReattachOptions>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ReattachOptions {
    #[prost(bool, tag = "1")]
    pub reattachable: bool,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ExecutePlanResponse {
    #[prost(message, optional, tag = "2")]
    pub arrow_batch: Option<ArrowBatch>,
    #[prost(message, optional, tag = "5")]
    pub sql_command_result: Option<SqlCommandResult>,
    #[prost(string, tag = "13")]
    pub response_id: String,
    #[prost(message, optional, tag = "14")]
    pub result_complete: Option<Empty>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ArrowBatch {
    #[prost(uint64, tag = "1")]
    pub row_count: u64,
    #[prost(bytes = "bytes", tag = "2")]
    pub data: Bytes,
    #[prost(uint64, optional, tag = "3")]
    pub start_offset: Option<u64>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct SqlCommandResult {
    #[prost(message, optional, tag = "1")]
    pub relation: Option<Relation>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ReattachExecuteRequest {
    #[prost(string, tag = "3")]
    pub operation_id: String,
    #[prost(string, optional, tag = "5")]
    pub last_response_id: Option<String>,
    #[prost(string, optional, tag = "6")]
    pub observed_session_id: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ReleaseExecuteRequest {
    #[prost(string, tag = "3")]
    pub operation_id: String,
    #[prost(message, optional, tag = "5")]
    pub release_all: Option<Empty>,
    #[prost(message, optional, tag = "6")]
    pub release_until: Option<Text>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct InterruptRequest {
    #[prost(int32, tag = "4")]
    pub interrupt_type: i32,
    #[prost(string, tag = "6")]
    pub operation_id: String,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct InterruptResponse {
    #[prost(string, repeated, tag = "2")]
    pub interrupted_ids: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct AnalyzePlanRequest {
    #[prost(message, optional, tag = "10")]
    pub spark_version: Option<Empty>,
    #[prost(string, optional, tag = "17")]
    pub observed_session_id: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct AnalyzePlanResponse {
    #[prost(message, optional, tag = "8")]
    pub spark_version: Option<Text>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ConfigRequest {
    #[prost(message, optional, tag = "3")]
    pub operation: Option<ConfigOperation>,
    #[prost(string, optional, tag = "8")]
    pub observed_session_id: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ConfigOperation {
    #[prost(message, optional, tag = "1")]
    pub set: Option<Set>,
    /// The prefix of the keys.
    #[prost(message, optional, tag = "5")]
    pub get_all: Option<Text>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Set {
    #[prost(message, repeated, tag = "1")]
    pub pairs: Vec<KeyValue>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct KeyValue {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, optional, tag = "2")]
    pub value: Option<String>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct ConfigResponse {
    /// The values, among which are the catalogs' secrets, are left unread.
    #[prost(message, repeated, tag = "2")]
    pub keys: Vec<Text>,
    #[prost(string, tag = "4")]
    pub server_side_session_id: String,
}

/// The two fields that every request opens with. Encoded messages merge when one follows the other.
#[derive(Clone, PartialEq, Message)]
pub(super) struct SessionHandle {
    #[prost(string, tag = "1")]
    pub session_id: String,
    #[prost(message, optional, tag = "2")]
    pub user_context: Option<Text>,
}

/// `google.rpc.Status`, which is in the trailers of a failed call.
#[derive(Clone, PartialEq, Message)]
pub(super) struct RpcStatus {
    #[prost(message, repeated, tag = "3")]
    pub details: Vec<Any>,
}

#[derive(Clone, PartialEq, Message)]
pub(super) struct Any {
    #[prost(string, tag = "1")]
    pub type_url: String,
    #[prost(bytes = "bytes", tag = "2")]
    pub value: Bytes,
}

/// `google.rpc.ErrorInfo`.
#[derive(Clone, PartialEq, Message)]
pub(super) struct ErrorInfo {
    /// The exception's class.
    #[prost(string, tag = "1")]
    pub reason: String,
    #[prost(map = "string, string", tag = "3")]
    pub metadata: HashMap<String, String>,
}
