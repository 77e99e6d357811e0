//! The actions of Flight itself: session options, and cancel. The library lacks the messages of the first.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_flight::sql::{Any, TicketStatementQuery};
use arrow_flight::{Action, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightInfo};
use bytes::Bytes;
use prost::{Message, Oneof};
use tidegate_model::{Context, Error, ErrorKind, Result};
use tidegate_sql::text::quote_identifier;
use tonic::Response;

use super::login::{Call, Caller, set_cookie};
use super::service::Service;
use crate::session::Settings;

pub const NAMES: [&str; 4] = ["SetSessionOptions", "GetSessionOptions", "CloseSession", "CancelFlightInfo"];
const INVALID_NAME: i32 = 1;
const INVALID_VALUE: i32 = 2;
const CLOSED: i32 = 1;

/// A request to set them, and the answer to one to get them.
#[derive(Clone, PartialEq, Message)]
struct SessionOptions {
    #[prost(map = "string, message", tag = "1")]
    options: HashMap<String, OptionValue>,
}

#[derive(Clone, PartialEq, Message)]
struct OptionValue {
    /// None resets the option.
    #[prost(oneof = "Value", tags = "1, 2, 3, 4, 5")]
    value: Option<Value>,
}

#[derive(Clone, PartialEq, Oneof)]
enum Value {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(bool, tag = "2")]
    Boolean(bool),
    #[prost(sfixed64, tag = "3")]
    Integer(i64),
    #[prost(double, tag = "4")]
    Double(f64),
    #[prost(message, tag = "5")]
    List(Texts),
}

#[derive(Clone, PartialEq, Message)]
struct Texts {
    #[prost(string, repeated, tag = "1")]
    values: Vec<String>,
}

#[derive(Clone, PartialEq, Message)]
struct OptionErrors {
    #[prost(map = "string, message", tag = "1")]
    errors: HashMap<String, Code>,
}

#[derive(Clone, PartialEq, Message)]
struct Code {
    #[prost(int32, tag = "1")]
    value: i32,
}

fn decode<T: Message + Default>(body: &[u8]) -> Result<T> {
    T::decode(body).context(ErrorKind::Protocol, "cannot read the action")
}

impl Service {
    /// Gives the body of its one result.
    pub async fn act(&self, call: &Call, action: &Action) -> Result<Response<Vec<u8>>> {
        let caller = self.caller(call).await?;
        match action.r#type.as_str() {
            "SetSessionOptions" => Ok(self.set_options(caller, decode(&action.body)?)),
            "GetSessionOptions" => {
                let (session, settings) = (&caller.session, caller.session.settings());
                let own = [
                    ("catalog", session.catalog()),
                    ("schema", settings.search_path().first().map_or("", String::as_str)),
                ];
                let all = settings.all(settings).into_iter().map(|own| (own.name, own.value));
                let all = all.chain(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
                let options =
                    all.map(|(name, value)| (name, OptionValue { value: Some(Value::Text(value)) })).collect();
                Ok(Response::new(SessionOptions { options }.encode_to_vec()))
            }
            "CloseSession" => {
                caller.options.iter().for_each(|(_, options)| *options.lock() = Default::default());
                let mut response = Response::new(Code { value: CLOSED }.encode_to_vec());
                set_cookie(&mut response, None);
                Ok(response)
            }
            "CancelFlightInfo" => {
                let info = decode::<CancelFlightInfoRequest>(&action.body)?.info.unwrap_or_default();
                let user = caller.session.user().to_owned();
                let status = self.cancel(&info, &user).await?;
                Ok(Response::new(CancelFlightInfoResult { status: status.into() }.encode_to_vec()))
            }
            other => Err(Error::unsupported(format_args!("the action {other}"))),
        }
    }

    fn set_options(&self, Caller { mut session, options, .. }: Caller, request: SessionOptions) -> Response<Vec<u8>> {
        let mut errors = HashMap::new();
        for (name, OptionValue { value }) in request.options {
            let text = value.map(|value| match value {
                Value::Text(text) => text,
                Value::Boolean(value) => value.to_string(),
                Value::Integer(value) => value.to_string(),
                Value::Double(value) => value.to_string(),
                Value::List(list) => Settings::join(&name, &list.values),
            });
            let outcome = match name.as_str() {
                "catalog" => session.use_catalog(&text.unwrap_or_else(|| self.router.config().default_catalog.clone())),
                "schema" => session.set("search_path", text.as_deref().map(quote_identifier).as_deref()),
                name => session.set(name, text.as_deref()),
            };
            if let Err(error) = outcome {
                errors.insert(
                    name,
                    Code { value: if error.kind == ErrorKind::UndefinedObject { INVALID_NAME } else { INVALID_VALUE } },
                );
            }
        }
        let mut response = Response::new(OptionErrors { errors }.encode_to_vec());
        let options = options.map(|(_, options)| options).unwrap_or_else(|| {
            let options = Arc::default();
            set_cookie(&mut response, Some(&self.sessions.add(session.user(), Arc::clone(&options), 0)));
            options
        });
        let mut options = options.lock();
        (options.catalog, options.settings) = (Some(session.catalog().to_owned()), session.changed_settings());
        drop(options);
        response
    }

    pub async fn cancel(&self, info: &FlightInfo, user: &str) -> Result<CancelStatus> {
        let Some(ticket) = info.endpoint.first().and_then(|endpoint| endpoint.ticket.as_ref()) else {
            return Ok(CancelStatus::NotCancellable);
        };
        let ticket = decode::<Any>(&ticket.ticket)?.unpack::<TicketStatementQuery>().ok().flatten();
        let handle: Bytes = ticket.map(|ticket| ticket.statement_handle).unwrap_or_default();
        Ok(if self.cancel_ticket(handle, user).await? { CancelStatus::Cancelled } else { CancelStatus::NotCancellable })
    }
}
