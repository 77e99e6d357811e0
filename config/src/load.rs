//! Reading a config file, and pointing at the line that is wrong.

use std::ops::Range;
use std::path::Path;

use tidegate_model::{Context, Error, ErrorKind, Result, nearest_spelling};
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::{Config, Invalid, Secret, catalog, guard, routing, users};

pub const DEFAULT_FILE: &str = "tidegate.toml";
/// Holds whatever the config gives no other place, beside the config file.
const DATA_FOLDER: &str = ".tidegate";

impl Config {
    /// Loads `file`, else `./tidegate.toml`, else the defaults: an embedded lake under `./.tidegate/`.
    pub fn load(file: Option<&Path>) -> Result<Self> {
        let path = file.unwrap_or(Path::new(DEFAULT_FILE));
        if file.is_none() && !path.exists() {
            return Self::parse("", path);
        }
        let bytes = std::fs::read(path).context(ErrorKind::Config, format_args!("cannot read {}", path.display()))?;
        Self::decode(&bytes, path)
    }

    /// Parses the bytes of `file`.
    pub fn decode(bytes: &[u8], file: &Path) -> Result<Self> {
        let text = str::from_utf8(bytes)
            .map_err(|_| ErrorKind::Config.error(format!("{} is not UTF-8 text; save it as UTF-8", file.display())))?;
        Self::parse(text, file)
    }

    /// Parses the text of `file`. Relative paths in it start at that file's folder.
    pub fn parse(text: &str, file: &Path) -> Result<Self> {
        let source = Source { text: text.trim_start_matches('\u{feff}'), file };
        let mut root = DeTable::parse(source.text).map_err(|error| source.error(error.span(), "", error.message()))?;
        for (key, value) in root.get_mut().iter_mut() {
            source.expand_variables(key.get_ref(), value)?;
        }
        let mut config: Self = serde_path_to_error::deserialize(Deserializer::from(root.clone())).map_err(|error| {
            source.error(error.inner().span(), &error.path().to_string(), &reword(error.inner().message()))
        })?;
        let file = std::path::absolute(file).context(ErrorKind::Config, file.display())?;
        config.complete(file.parent().unwrap_or(&file)).map_err(|invalid| source.locate(root.get_ref(), invalid))?;
        Ok(Self { file, text: Secret::new(text), ..config })
    }

    fn complete(&mut self, folder: &Path) -> Result<(), Invalid> {
        let data = folder.join(DATA_FOLDER);
        self.listen.validate(self.has_logins())?;
        self.state.complete(folder, &data)?;
        self.limits.validate()?;
        self.maintenance.complete(folder)?;
        catalog::complete(self, folder, &data)?;
        routing::complete(self, folder)?;
        self.policy.validate(self)?;
        users::complete(self, folder)?;
        crate::console::validate(self)?;
        guard::complete(self)
    }
}

struct Source<'a> {
    text: &'a str,
    file: &'a Path,
}

impl Source<'_> {
    fn error(&self, span: Option<Range<usize>>, key: &str, problem: &str) -> Error {
        let line = span.map_or(1, |span| self.text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1);
        let key = if matches!(key, "" | ".") { String::new() } else { format!(" {key}:") };
        ErrorKind::Config.error(format!("{}:{line}:{key} {problem}", self.file.display()))
    }

    /// Points at the deepest key of the path that the file has.
    fn locate(&self, root: &DeTable<'_>, invalid: Invalid) -> Error {
        let mut span = None;
        let mut value = invalid.path.first().and_then(|key| root.get(key.as_str()));
        let mut keys = invalid.path.iter().skip(1);
        while let Some(found) = value {
            span = Some(found.span());
            value = keys.next().and_then(|key| match found.get_ref() {
                DeValue::Table(table) => table.get(key.as_str()),
                DeValue::Array(items) => items.get(key.parse::<usize>().ok()?),
                _ => None,
            });
        }
        self.error(span, &invalid.path.join("."), &invalid.problem)
    }

    /// Works on parsed strings, so that a variable's value can never be read as TOML.
    fn expand_variables(&self, key: &str, value: &mut Spanned<DeValue<'_>>) -> Result<()> {
        let span = value.span();
        match value.get_mut() {
            DeValue::String(text) if text.contains("${") => {
                *text = expand(text).map_err(|problem| self.error(Some(span), key, &problem))?.into();
                Ok(())
            }
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.expand_variables(key, item)),
            DeValue::Table(table) => table
                .iter_mut()
                .try_for_each(|(name, item)| self.expand_variables(&format!("{key}.{}", name.get_ref()), item)),
            _ => Ok(()),
        }
    }
}

fn expand(mut text: &str) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, rest)) = text.split_once("${") {
        let (name, after) = rest.split_once('}').ok_or("`${` has no closing `}`")?;
        expanded += before;
        expanded += &std::env::var(name).map_err(|_| format!("the environment variable `{name}` is not set"))?;
        text = after;
    }
    Ok(expanded + text)
}

/// Adds the nearest spelling to serde's "unknown field `x`, expected one of `a`, `b`".
pub(crate) fn reword(message: &str) -> String {
    let what = match message {
        _ if message.starts_with("unknown field") => "key",
        _ if message.starts_with("unknown variant") => "value",
        _ => return message.replace("missing field", "missing key"),
    };
    let mut quoted = message.split('`').skip(1).step_by(2);
    let typed = quoted.next().unwrap_or_default();
    let valid: Vec<&str> = quoted.collect();
    format!("unknown {what} `{typed}`{} (valid: {})", suggestion(typed, valid.iter().copied()), valid.join(", "))
}

pub(crate) fn suggestion<'a>(typed: &str, valid: impl IntoIterator<Item = &'a str>) -> String {
    nearest_spelling(typed, valid).map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default()
}
