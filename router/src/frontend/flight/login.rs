//! Who is calling, and with which settings, as the call's headers say.

use tidegate_config::Protocol;
use tidegate_model::{Context, ErrorKind, Result};
use tonic::metadata::{KeyAndValueRef, MetadataMap};

use crate::Login;

pub fn login(headers: &MetadataMap) -> Result<Login> {
    let mut login = Login {
        user: "anonymous".to_owned(),
        catalog: None,
        application: String::new(),
        protocol: Protocol::Flight,
        settings: Vec::new(),
    };
    for header in headers.iter() {
        let KeyAndValueRef::Ascii(name, value) = header else { continue };
        let text = || {
            let text = str::from_utf8(value.as_encoded_bytes());
            text.map(str::to_owned).context(ErrorKind::InvalidEncoding, format_args!("the header {name}"))
        };
        match name.as_str() {
            "user" => login.user = text()?,
            "catalog" => login.catalog = Some(text()?),
            "application" => login.application = text()?,
            name if name.starts_with("tidegate.") => login.settings.push((name.to_owned(), text()?)),
            _ => {}
        }
    }
    Ok(login)
}
