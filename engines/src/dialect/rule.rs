//! The operators and functions that are known to agree, and the arguments for which they do.
//!
//! A rule is a signature and a [template](super::template). The first that matches is used, and its value is cast to the
//! plan's type. An empty template declines, and so does a call that no rule matches.
//!
//! A signature is `name(kind, kind)`, or `name(kind) -> kind` to ask about the result too. `|` separates alternatives,
//! of names or kinds, and `...` repeats the last kind. [`is_of_kind`] lists the kinds. In a template, `$NAME` is the
//! name that matched.

use arrow::datatypes::DataType::{self, *};
use datafusion::common::ScalarValue;
use tidegate_lake::types::UUID;

use super::{Dialect, Operand, Sql, inexpressible, list, standard};
use crate::Declined;

pub(crate) type Rule = (&'static str, &'static str);

impl dyn Dialect + '_ {
    pub(super) fn all_rules(&self) -> impl Iterator<Item = &'static Rule> {
        self.rules().iter().chain(standard::RULES.iter().copied().flatten())
    }

    pub(super) fn call(&self, name: &str, arguments: &[Operand], result: &DataType) -> Sql {
        self.call_with(name, arguments, result, &[])
    }

    pub(super) fn call_with(
        &self,
        name: &str,
        arguments: &[Operand],
        result: &DataType,
        words: &[(&str, &str)],
    ) -> Sql {
        let special = self.special_rule(name, arguments, result).or_else(|| standard::special_rule(name, arguments));
        let (special, type_name) = (special.transpose()?, self.type_name(result)?);
        let (kinds, template) = match &special {
            Some(template) => (Vec::new(), template.as_str()),
            None => self.find(name, arguments, result)?,
        };
        let as_kind = |(index, argument): (usize, &Operand)| self.as_kind(argument, kinds.get(index).copied());
        let operands = arguments.iter().enumerate().map(as_kind).collect::<Result<Vec<_>, _>>()?;
        let operands: Vec<_> = operands.iter().map(String::as_str).collect();
        let words = [words, &[("T", &type_name), ("NAME", name.trim_start_matches("pg_"))]].concat();
        let sql = self.fill_value(template, &operands, &words)?;
        Ok(if *result == Boolean || result.is_nested() {
            format!("({sql})")
        } else {
            format!("CAST({sql} AS {type_name})")
        })
    }

    pub(super) fn has_rule(&self, name: &str, arguments: &[Operand], result: &DataType) -> bool {
        self.all_rules().any(|(signature, _)| self.matches(signature, name, arguments, result).is_some())
    }

    /// The kind of each argument, and the template.
    pub(super) fn find(
        &self,
        name: &str,
        arguments: &[Operand],
        result: &DataType,
    ) -> Result<(Vec<&'static str>, &'static str), Declined> {
        let matching =
            |(signature, template): &Rule| Some((self.matches(signature, name, arguments, result)?, *template));
        if let Some(found) = self.all_rules().find_map(matching).filter(|(_, template)| !template.is_empty()) {
            return Ok(found);
        }
        let types = list(arguments.iter().map(|argument| tidegate_sql::type_name(&argument.data_type)));
        match name.trim_start_matches("pg_") {
            "cast" | "coerce" => {
                inexpressible(format_args!("a cast from {types} to {}", tidegate_sql::type_name(result)))
            }
            name => inexpressible(format_args!("the function {name}({types})")),
        }
    }

    fn matches(
        &self,
        signature: &'static str,
        name: &str,
        arguments: &[Operand],
        result: &DataType,
    ) -> Option<Vec<&'static str>> {
        let (names, rest) = signature.split_once('(')?;
        names.split('|').find(|own| *own == name)?;
        let (parameters, result_kinds) = rest.split_once(')')?;
        let (parameters, repeats) = parameters.strip_suffix("...").map_or((parameters, false), |fixed| (fixed, true));
        let parameters: Vec<_> = parameters.split_terminator(", ").collect();
        if arguments.len() < parameters.len() || (arguments.len() > parameters.len() && !repeats) {
            return None;
        }
        let kind_of = |value: &Operand, kinds: &'static str| {
            kinds.split('|').find(|kind| match *kind {
                "T" => self.same_type(&value.data_type, result),
                "same" => arguments.first().is_some_and(|first| self.same_type(&value.data_type, &first.data_type)),
                kind => is_of_kind(value, kind),
            })
        };
        if let Some(kinds) = result_kinds.strip_prefix(" -> ") {
            kind_of(&Operand::computed(String::new(), result.clone()), kinds)?;
        }
        let kinds = |index: usize| parameters.get(index).or(parameters.last()).copied();
        arguments.iter().enumerate().map(|(index, argument)| kind_of(argument, kinds(index)?)).collect()
    }

    /// Rules compute with timestamps that have no zone, in UTC.
    fn as_kind(&self, argument: &Operand, kind: Option<&str>) -> Sql {
        match (kind, &argument.data_type) {
            (Some("instant"), Timestamp(_, Some(_))) => self.fill("@utc($1)", &[&argument.sql]),
            (Some("instant"), Date32) => self.fill("CAST($1 AS @timestamp)", &[&argument.sql]),
            _ => Ok(argument.sql.clone()),
        }
    }
}

/// Besides these, `T` is the result's type and `same` the first argument's.
fn is_of_kind(value: &Operand, kind: &str) -> bool {
    let data_type = &value.data_type;
    let number = || match value.constant.as_ref().filter(|_| data_type.is_numeric())?.cast_to(&Float64) {
        Ok(ScalarValue::Float64(number)) => number,
        _ => None,
    };
    match kind {
        "any" => true,
        "scalar" => !data_type.is_nested(),
        "bool" => *data_type == Boolean,
        "int" => data_type.is_integer(),
        "decimal" => matches!(data_type, Decimal128(..)),
        "whole" => matches!(data_type, Decimal128(_, 0)),
        // Every way of converting these gives the nearest double.
        "short_decimal" => matches!(data_type, Decimal128(..=15, _)),
        "float" => data_type.is_floating(),
        "real" => *data_type == Float32,
        "double" => *data_type == Float64,
        "text" => data_type.is_string(),
        "bytes" => matches!(data_type, Binary | BinaryView | LargeBinary),
        "uuid" => *data_type == UUID,
        "date" => *data_type == Date32,
        "time" => matches!(data_type, Time64(_)),
        "timestamp" => matches!(data_type, Timestamp(_, None)),
        "timestamptz" => matches!(data_type, Timestamp(_, Some(_))),
        "instant" => matches!(data_type, Date32 | Timestamp(..)),
        "interval" => matches!(data_type, Interval(_)),
        "duration" => matches!(data_type, Duration(_)),
        "list" => matches!(data_type, List(_)),
        "plain_list" => {
            matches!(data_type, List(item) if item.data_type().is_integer() || item.data_type().is_string())
        }
        "map" => matches!(data_type, Map(..)),
        // The rest are constants.
        "constant" => value.constant.as_ref().is_some_and(|constant| !constant.is_null()),
        "positive" => value.integer().is_some_and(|count| (1..1 << 30).contains(&count)),
        "count" => value.integer().is_some_and(|count| (0..1 << 30).contains(&count)),
        "digits" => value.integer().is_some_and(|count| (-37..=37).contains(&count)),
        "above_zero" => number().is_some_and(|number| number > 0.0),
        "not_nan" => number().is_some_and(|number| !number.is_nan()),
        "filled" => value.text().is_some_and(|text| !text.is_empty()),
        quoted => {
            quoted.starts_with('\'')
                && value.text().is_some_and(|text| text.eq_ignore_ascii_case(quoted.trim_matches('\'')))
        }
    }
}
