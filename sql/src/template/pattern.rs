//! A query's text without the values that its WHERE clauses compare with.

use std::fmt::Write;

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::bind::parameter_index;
use crate::control::Words;
use crate::text::input::parse_number;

/// Longer queries seldom come again, and their plans are large.
const MAX_BYTES: usize = 8 << 10;

#[derive(Debug)]
pub struct Pattern {
    /// The slots are parameters here, numbered after the query's own.
    pub text: String,
    slots: Vec<Slot>,
    /// The query's own parameters that stand anywhere else, where their values may decide what the plan is.
    fixed: Vec<usize>,
    pub(super) own_parameters: usize,
}

#[derive(Debug)]
enum Slot {
    Literal(ScalarValue),
    Parameter(usize),
}

fn keyword(token: Option<&TokenWithSpan>) -> Keyword {
    match token.map(|token| &token.token) {
        Some(Token::Word(word)) if word.quote_style.is_none() => word.keyword,
        _ => Keyword::NoKeyword,
    }
}

/// Whether a comparison's operand begins after these tokens. The items of a list stay, as the optimiser takes them for a set.
fn precede_operand(before: &[TokenWithSpan]) -> bool {
    use Token::*;
    matches!(before.last().map(|token| &token.token), Some(Eq | Neq | Lt | LtEq | Gt | GtEq))
        || matches!(keyword(before.last()), Keyword::BETWEEN | Keyword::AND)
}

/// Whether what follows the token is in a WHERE clause. `outer` says that of the brackets around it.
fn leads_to_condition(token: &TokenWithSpan, before: &[TokenWithSpan], is_in_one: bool, outer: &mut Vec<bool>) -> bool {
    use Keyword::*;
    match (&token.token, keyword(Some(token))) {
        (Token::LParen, _) => {
            outer.push(is_in_one);
            is_in_one
        }
        (Token::RParen, _) => outer.pop().unwrap_or_default(),
        // That of an aggregate's FILTER follows a bracket, and is part of a column's name.
        (_, WHERE) => before.last().is_some_and(|own| own.token != Token::LParen),
        (_, SELECT | VALUES | GROUP | HAVING | WINDOW | ORDER | LIMIT | OFFSET | FETCH) => false,
        _ => is_in_one,
    }
}

impl Pattern {
    pub(crate) fn of(words: Words, own_parameters: usize) -> Option<Self> {
        let Words { tokens, source } = words;
        if words.text().len() > MAX_BYTES {
            return None;
        }
        let (slots, fixed) = Default::default();
        let mut pattern = Self { text: String::with_capacity(words.text().len() + 16), slots, fixed, own_parameters };
        let (mut is_condition, mut outer, mut copied) = (false, Vec::new(), 0);
        for (place, token) in tokens.iter().enumerate() {
            let (before, next) = (&tokens[..place], tokens.get(place + 1));
            let slot = match &token.token {
                Token::Number(digits, _) => Slot::Literal(parse_number(digits).ok()?),
                Token::SingleQuotedString(text) => Slot::Literal(text.as_str().into()),
                Token::Placeholder(name) => Slot::Parameter(parameter_index(name)?),
                _ => {
                    is_condition = leads_to_condition(token, before, is_condition, &mut outer);
                    continue;
                }
            };
            let is_typed = matches!(token.token, Token::SingleQuotedString(_))
                && matches!(keyword(before.last()), Keyword::DATE | Keyword::TIMESTAMP | Keyword::TIMESTAMPTZ);
            let start = place - usize::from(is_typed);
            let ends_operand = next.is_none_or(|next| {
                matches!(next.token, Token::RParen | Token::Comma | Token::DoubleColon | Token::Word(_))
            });
            if is_condition && ends_operand && precede_operand(&tokens[..start]) {
                pattern.slots.push(slot);
                let (kept, number) = (source.of(&tokens[copied..start]), own_parameters + pattern.slots.len());
                let (cast, type_name) = (if is_typed { "::" } else { "" }, source.of(&tokens[start..place]));
                write!(pattern.text, "{kept} ${number}{cast}{type_name} ").ok()?;
                copied = place + 1;
            } else if let Slot::Parameter(index) = slot {
                pattern.fixed.push(index);
            }
        }
        pattern.text += source.of(&tokens[copied..]);
        Some(pattern)
    }

    /// What fills the slots. None if a parameter is missing, or is a NULL, which plans differently.
    pub fn values(&self, parameters: &[ScalarValue]) -> Option<Vec<ScalarValue>> {
        let value = |slot: &Slot| match slot {
            Slot::Literal(value) => Some(value.clone()),
            Slot::Parameter(index) => parameters.get(*index).filter(|value| !value.is_null()).cloned(),
        };
        self.slots.iter().map(value).collect()
    }

    /// The parameters that become part of a template.
    pub fn fixed(&self, parameters: &[ScalarValue]) -> Option<Vec<ScalarValue>> {
        self.fixed.iter().map(|index| parameters.get(*index).cloned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use crate::Command;

    fn pattern(sql: &str) -> String {
        let statement = crate::parse::only(sql).unwrap();
        let Command::Query(query) = statement.command() else { panic!("{sql}") };
        query.pattern().unwrap().text.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn only_the_operands_of_conditions_become_slots() {
        assert_eq!(
            pattern("SELECT a = 1 FROM t WHERE b = 'it''s' AND c IN (2, $1) AND round(d, 2) > 3 + 4 ORDER BY e = 5"),
            "SELECT a = 1 FROM t WHERE b = $2 AND c IN (2, $1) AND round(d, 2) > 3 + 4 ORDER BY e = 5"
        );
        assert_eq!(
            pattern(
                "SELECT count(*) FILTER (WHERE a = 1) FROM t WHERE d BETWEEN DATE '2020-01-01' AND 'x'::date LIMIT 3"
            ),
            "SELECT count(*) FILTER (WHERE a = 1) FROM t WHERE d BETWEEN $1::DATE AND $2 ::date LIMIT 3"
        );
    }
}
