//! From a client's text to statements. Size and depth are limited before any tree is built.

use std::hash::Hasher;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Visit, Visitor};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use tidegate_config::Limits;
use tidegate_model::{Error, ErrorKind, Result};
use twox_hash::XxHash3_64;

use crate::control::Words;
use crate::grammar::Grammar;
use crate::noise::without_noise;
use crate::position::Text;
use crate::{Command, Control, Pattern, Statement, depth};

pub(crate) const MAX_NESTING: usize = 200;
/// Planning takes time by the square of this. PostgreSQL allows 1,664.
const MAX_SELECTED: usize = 4000;

/// For text that is no client's, or that has been held to the limits already.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    parse_within(sql, &Limits::widest())
}

/// Empty for text that holds only comments and semicolons.
pub fn parse_within(sql: &str, limits: &Limits) -> Result<Vec<Statement>> {
    limits.check_statement(sql.len())?;
    let (source, tokens) = (&Text::new(sql), Tokenizer::new(&Grammar, sql).tokenize_with_location());
    let mut tokens = tokens.map_err(|error| source.parser_error(error.into(), &[]))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    let tokens = without_noise(&tokens);
    let statements = tokens.split(|token| token.token == Token::SemiColon).filter(|tokens| !tokens.is_empty());
    let are_several = statements.clone().nth(1).is_some();
    let any_command = |words: Words| match Control::parse(words)
        .and_then(|own| own.map_or_else(|| command(words), |own| Ok(Command::Control(own))))
    {
        Err(error) if are_several && error.kind == ErrorKind::Unsupported => {
            Ok(Command::Control(Control::Refused(error)))
        }
        other => other,
    };
    let within_limits = |tokens: &[TokenWithSpan]| {
        limits.check_tokens(tokens.len())?;
        depth::check(tokens, limits)?;
        limits.check_parameters(count_parameters(tokens).unwrap_or(0))?;
        statement(Words { tokens, source }, any_command)
    };
    statements.map(within_limits).collect()
}

/// Turns each `?` outside strings, names and comments into `$1`, `$2` and so on.
pub fn number_placeholders(sql: &str) -> String {
    let tokens = sql.contains('?').then(|| Tokenizer::new(&Grammar, sql).tokenize_with_location());
    let (Some(Ok(tokens)), source) = (tokens, Text::new(sql)) else { return sql.to_owned() };
    let (mut numbered, mut count) = (String::new(), 0);
    for token in &tokens {
        let written = source.of(std::slice::from_ref(token));
        let is_symbol = !matches!(token.token, Token::Whitespace(_)) && !written.contains(['\'', '"', '$']);
        for c in written.chars() {
            count += usize::from(c == '?' && is_symbol);
            if c == '?' && is_symbol { numbered += &format!("${count}") } else { numbered.push(c) }
        }
    }
    numbered
}

/// With a `?` for each literal, and without comments. Empty if the text cannot be taken apart.
pub fn without_literals(sql: &str) -> String {
    let written = |token: Token| match token {
        Token::Whitespace(_) => " ".to_owned(),
        Token::NationalStringLiteral(_) | Token::SingleQuotedByteStringLiteral(_) => "?".to_owned(),
        token if is_literal(&token) => "?".to_owned(),
        token => token.to_string(),
    };
    Tokenizer::new(&Grammar, sql).tokenize().into_iter().flatten().map(written).collect()
}

/// For text that tidegate has put together, in which a position would mean nothing to the client.
pub(crate) fn only(sql: &str) -> Result<Statement> {
    let mut statements = parse(sql).map_err(|error| Error { position: None, ..error })?;
    let statement = statements.pop().filter(|_| statements.is_empty());
    let statement = statement.ok_or_else(|| ErrorKind::Syntax.error("give exactly one statement"))?;
    Ok(Statement { offset: None, ..statement })
}

pub(crate) fn statement(words: Words, read: impl FnOnce(Words) -> Result<Command>) -> Result<Statement> {
    let (tokens, command) = (words.tokens, read(words)?);
    // The parameters of a PREPARE are those of the statement in it.
    let is_prepare = matches!(command, Command::Control(Control::Prepare { .. }));
    Ok(Statement {
        text: words.text().to_owned(),
        offset: tokens.first().map(|first| words.source.characters_before(first.span.start)),
        fingerprint: fingerprint(tokens),
        parameter_count: if is_prepare { 0 } else { count_parameters(tokens)? },
        command,
    })
}

pub(crate) fn is_word(token: Option<&TokenWithSpan>, expected: &str) -> bool {
    matches!(token.map(|token| &token.token), Some(Token::Word(word)) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
}

pub(crate) fn command(Words { tokens, source }: Words) -> Result<Command> {
    let syntax_error = |error| source.parser_error(error, tokens);
    let explains_route = is_word(tokens.first(), "explain") && is_word(tokens.get(1), "route");
    let tokens = if explains_route { &tokens[2..] } else { tokens };
    let parser = Parser::new(&Grammar).with_recursion_limit(MAX_NESTING);
    let mut parser = parser
        .with_tokens_with_locations(crate::time_travel::encode(&crate::write::respell(tokens)).map_err(syntax_error)?);
    let mut statement = parser.parse_statement().map_err(syntax_error)?;
    crate::precedence::mend(&mut statement);
    depth::balance(&mut statement);
    check_width(&statement)?;
    if parser.peek_token_ref().token != Token::EOF {
        return parser.expected_ref("end of statement", parser.peek_token_ref()).map_err(syntax_error);
    }
    let words = tokens.iter().take(2).map(|token| &token.token);
    let keywords = words.map_while(|token| match token {
        Token::Word(word) if word.keyword != Keyword::NoKeyword => Some(word.value.to_uppercase()),
        _ => None,
    });
    let mut command = Command::from_ast(statement, &keywords.collect::<Vec<_>>().join(" "))?;
    if let Command::Query(query) = &mut command {
        query.1 = Pattern::of(Words { tokens, source }, count_parameters(tokens)?);
    }
    Ok(if explains_route { Command::ExplainRoute(Box::new(command)) } else { command })
}

fn check_width(statement: &ast::Statement) -> Result<()> {
    struct Width;
    impl Visitor for Width {
        type Break = ();
        fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
            if select.projection.len() > MAX_SELECTED { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }
    let too_wide = || ErrorKind::TooLarge.error(format!("a SELECT can list at most {MAX_SELECTED} columns"));
    statement.visit(&mut Width).continue_value().ok_or_else(too_wide)
}

pub(crate) fn is_literal(token: &Token) -> bool {
    use Token::*;
    matches!(
        token,
        Number(..)
            | Placeholder(_)
            | SingleQuotedString(_)
            | EscapedStringLiteral(_)
            | UnicodeStringLiteral(_)
            | DollarQuotedString(_)
            | HexStringLiteral(_)
    )
}

/// Ignores case, spacing, comments, literals and their signs, and the lengths of lists of literals.
pub(crate) fn fingerprint(tokens: &[TokenWithSpan]) -> u64 {
    let mut hasher = XxHash3_64::new();
    let mut in_list = false;
    for (index, TokenWithSpan { token, .. }) in tokens.iter().enumerate() {
        let precedes_literal =
            tokens.get(index + 1).is_some_and(|next| is_literal(&next.token) || next.token == Token::Minus);
        let follows_operand = in_list || index > 0 && matches!(tokens[index - 1].token, Token::Word(_) | Token::RParen);
        let text = match token {
            Token::Comma if in_list && precedes_literal => continue,
            Token::Minus if precedes_literal && (!follows_operand || tokens[index - 1].token == Token::Comma) => {
                continue;
            }
            _ if is_literal(token) && in_list => continue,
            _ if is_literal(token) => "?".into(),
            Token::Word(word) if word.quote_style.is_none() => word.value.to_lowercase(),
            Token::Word(word) => word.value.clone(),
            other => other.to_string(),
        };
        in_list = is_literal(token);
        hasher.write(text.as_bytes());
        hasher.write_u8(0);
    }
    hasher.finish()
}

fn count_parameters(tokens: &[TokenWithSpan]) -> Result<usize> {
    tokens.iter().try_fold(0, |count: usize, token| match &token.token {
        Token::Placeholder(name) => {
            match name.strip_prefix('$').and_then(|number| number.parse::<usize>().ok()) {
                Some(number @ 1..) => Ok(count.max(number)),
                _ => Err(ErrorKind::UndefinedParameter
                    .error(format!("there is no parameter {name}; write $1, $2 and so on"))),
            }
        }
        _ => Ok(count),
    })
}
