//! `FOR TIMESTAMP AS OF` and `FOR VERSION AS OF`, which the parser's PostgreSQL dialect lacks.
//!
//! Before parsing, `t FOR VERSION AS OF x` becomes `t(<marker>, x)`, and the binder takes the arguments off again.

use datafusion::sql::sqlparser::ast::{self, FunctionArg, FunctionArgExpr};
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};

use crate::grammar::Grammar;
use crate::parse::is_word;

const BY_TIME: &str = "\u{1}timestamp";
const BY_VERSION: &str = "\u{1}version";
/// Bounds the work of finding where each expression ends.
const MAX_EXPRESSION_TOKENS: usize = 256;

pub(crate) enum Clause {
    Time(ast::Expr),
    Version(ast::Expr),
}

pub(crate) fn encode(mut tokens: &[TokenWithSpan]) -> Result<Vec<TokenWithSpan>, ParserError> {
    let mut encoded = Vec::with_capacity(tokens.len());
    while let Some(first) = tokens.first() {
        let is_clause = |kinds: [&str; 2]| {
            let is_at = |index: usize, word| is_word(tokens.get(index), word);
            is_at(0, "for") && kinds.iter().any(|kind| is_at(1, kind)) && is_at(2, "as") && is_at(3, "of")
        };
        let marker = match () {
            () if is_clause(["timestamp", "system_time"]) => BY_TIME,
            () if is_clause(["version", "system_version"]) => BY_VERSION,
            () => {
                encoded.extend(tokens.split_off_first().cloned());
                continue;
            }
        };
        let rest = &tokens[4..];
        let mut parser = Parser::new(&Grammar)
            .with_tokens_with_locations(rest.iter().take(MAX_EXPRESSION_TOKENS).cloned().collect());
        parser.parse_expr()?;
        let (expression, after) = rest.split_at(parser.index().min(rest.len()));
        let token = |token| TokenWithSpan::new(token, first.span);
        encoded.extend([Token::LParen, Token::make_word(marker, Some('"')), Token::Comma].map(token));
        encoded.extend(expression.iter().cloned().chain([token(Token::RParen)]));
        tokens = after;
    }
    Ok(encoded)
}

pub(crate) fn decode(arguments: &ast::TableFunctionArgs) -> Option<Clause> {
    let [
        FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Identifier(marker))),
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)),
    ] = &arguments.args[..]
    else {
        return None;
    };
    match marker.value.as_str() {
        BY_TIME => Some(Clause::Time(value.clone())),
        BY_VERSION => Some(Clause::Version(value.clone())),
        _ => None,
    }
}
