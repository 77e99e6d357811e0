//! The config's JSON Schema and the settings reference. Both are made from the types and their doc comments.

use std::time::Duration;

use schemars::generate::SchemaSettings;
use serde_json::{Value as Json, json};

use crate::Config;

const PREFACE: &str = "# Settings

Every key of `tidegate.toml`, as `tidegate settings` prints them. [Configuration](configuration.md) says how to write values.
";

impl Config {
    pub fn json_schema() -> Json {
        let mut schema = SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<Self>().to_value();
        schema["title"] = "tidegate.toml".into();
        schema["description"] = "The config of tidegate.".into();
        schema["$defs"]["Duration"] = json!({ "type": "string", "examples": ["30s", "1h 30m", "7 days"] });
        // A policy's keys are all optional as they are written, and resolved before they reach the type.
        let policy = &mut schema["$defs"]["Policy"];
        policy["required"] = json!([]);
        for (key, value) in crate::policy::defaults() {
            policy["properties"][key]["default"] = value;
        }
        policy["properties"]["for"] = json!({
            "description": "By a scope's dotted name, the keys that differ there.",
            "type": "object",
            "additionalProperties": { "$ref": "#/$defs/Policy" },
        });
        tidy(&mut schema);
        schema.sort_all_objects();
        schema
    }

    /// In Markdown.
    pub fn reference() -> String {
        let schema = Self::json_schema();
        let (mut top, mut sections) = (String::new(), String::new());
        for (key, property) in properties(&schema) {
            let Some((shape, table)) = table_in(&schema, property) else {
                top += &rows(&schema, key, property, false);
                continue;
            };
            let heading = if shape == "[]" { format!("[[{key}]]") } else { format!("[{key}{shape}]") };
            let about = table["description"].as_str().map(|text| format!("{text}\n\n")).unwrap_or_default();
            sections += &format!("\n## `{heading}`\n\n{about}{HEADER}{}", rows_of(&schema, "", table));
        }
        format!("{PREFACE}\n{HEADER}{top}{sections}")
    }
}

const HEADER: &str = "| key | default | meaning |\n| --- | --- | --- |\n";

/// Spells defaults as a file would, drops those that say nothing, and unwraps the lines of descriptions.
fn tidy(node: &mut Json) {
    match node {
        Json::Object(members) => {
            let as_written = |default: Json| match serde_json::from_value::<Duration>(default.clone()) {
                Ok(time) if default.is_object() => Some(written(time).into()),
                _ => Some(default).filter(|default| ![json!(null), json!(""), json!([]), json!({})].contains(default)),
            };
            let default = members.remove("default").and_then(as_written);
            if let Some(Json::String(text)) = members.get_mut("description") {
                *text = text.replace('\n', " ");
            }
            members.values_mut().for_each(tidy);
            members.extend(default.map(|default| ("default".to_owned(), default)));
        }
        Json::Array(items) => items.iter_mut().for_each(tidy),
        _ => {}
    }
}

fn written(time: Duration) -> String {
    let seconds = time.as_secs();
    let units = [("d", 86_400), ("h", 3600), ("m", 60)];
    let unit = units.into_iter().find(|(_, length)| seconds > 0 && seconds.is_multiple_of(*length));
    unit.map_or(format!("{seconds}s"), |(unit, length)| format!("{}{unit}", seconds / length))
}

fn properties(table: &Json) -> impl Iterator<Item = (&String, &Json)> {
    table["properties"].as_object().into_iter().flatten()
}

/// The table that a key holds, and how: itself, one for each name, or a list of them.
fn table_in<'a>(schema: &'a Json, property: &'a Json) -> Option<(&'static str, &'a Json)> {
    let places = [
        ("", property),
        ("", &property["anyOf"][0]),
        (".NAME", &property["additionalProperties"]),
        ("[]", &property["items"]),
    ];
    places.into_iter().find_map(|(shape, place)| {
        let table = schema.pointer(place["$ref"].as_str()?.strip_prefix('#')?)?;
        table.get("properties").map(|_| (shape, table))
    })
}

fn rows_of(schema: &Json, prefix: &str, table: &Json) -> String {
    let is_required = |key: &str| table["required"].as_array().is_some_and(|keys| keys.contains(&key.into()));
    let row = |(key, property): (&String, _)| rows(schema, &format!("{prefix}{key}"), property, is_required(key));
    properties(table).map(row).collect()
}

fn rows(schema: &Json, key: &str, property: &Json, is_required: bool) -> String {
    let default = match property.get("default") {
        Some(default) => format!("`{default}`"),
        None => if is_required { "required" } else { "" }.to_owned(),
    };
    let own = property["description"].as_str().map(|meaning| format!("| `{key}` | {default} | {meaning} |\n"));
    let inner = table_in(schema, property).filter(|(shape, _)| *shape != ".NAME");
    own.into_iter().chain(inner.map(|(shape, table)| rows_of(schema, &format!("{key}{shape}."), table))).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn the_files_in_the_repository_are_current() {
        let schema = format!("{:#}\n", Config::json_schema());
        for (file, text) in [("tidegate.schema.json", schema), ("../docs/settings.md", Config::reference())] {
            let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
            if std::env::var_os("TIDEGATE_TEST_REWRITE").is_some() {
                std::fs::write(&path, &text).unwrap();
            }
            assert!(
                std::fs::read_to_string(path).unwrap() == text,
                "run this test with TIDEGATE_TEST_REWRITE=1: {file}"
            );
        }
    }

    #[test]
    fn every_key_is_described() {
        let schema = Config::json_schema();
        for (name, table) in schema["$defs"].as_object().unwrap() {
            for (key, property) in properties(table) {
                assert!(property["description"].is_string() || table_in(&schema, property).is_some(), "{name}.{key}");
            }
        }
    }

    #[test]
    fn stating_a_default_changes_nothing() {
        let (schema, file) = (Config::json_schema(), Path::new("/t.toml"));
        for section in ["listen", "state", "cache", "limits", "maintenance", "mcp", "console"] {
            let (_, table) = table_in(&schema, &schema["properties"][section]).unwrap();
            let stated = properties(table).filter_map(|(key, own)| Some(format!("{key} = {}\n", own.get("default")?)));
            let text = format!("[{section}]\n{}", stated.collect::<String>());
            let [with, without] = [&text, ""].map(|text| format!("{:?}", Config::parse(text, file).unwrap()));
            assert!(text.contains('=') && with == without, "{text}");
        }
    }
}
