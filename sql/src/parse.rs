//! From a client's text to statements. Size and depth are limited before any tree is built.

use std::hash::Hasher;

use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Location, Token, TokenWithSpan, Tokenizer};
use tidegate_model::{Error, ErrorKind, Result};
use twox_hash::XxHash3_64;

use crate::grammar::Grammar;
use crate::{Command, Statement};

const MAX_BYTES: usize = 16 << 20;
/// Operators in one chain. Each makes the tree one level deeper, and every pass over it recurses.
const MAX_DEPTH: usize = 4000;
const MAX_NESTING: usize = 200;
/// The Postgres protocol counts parameters in 16 bits.
const MAX_PARAMETERS: usize = u16::MAX as usize;

/// Empty for text that holds only comments and semicolons.
pub fn parse(sql: &str) -> Result<Vec<Statement>> {
    if sql.len() > MAX_BYTES {
        return Err(ErrorKind::TooLarge.error(format!("the statement is longer than the limit of {MAX_BYTES} bytes")));
    }
    let tokens = Tokenizer::new(&Grammar, sql).tokenize_with_location();
    let mut tokens = tokens.map_err(|error| syntax_error(error.into()))?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    drop_lone_from(&mut tokens);
    let mut cursor = Cursor { rest: sql, at: Location::new(1, 1) };
    let statements = tokens.split(|token| token.token == Token::SemiColon);
    let statements =
        statements.filter_map(|tokens| Some((tokens, tokens.first()?.span.start, tokens.last()?.span.end)));
    statements
        .map(|(tokens, start, end)| {
            check_depth(tokens)?;
            cursor.advance_to(start);
            let text = cursor.advance_to(end).to_owned();
            Ok(Statement {
                text,
                fingerprint: fingerprint(tokens),
                parameter_count: count_parameters(tokens)?,
                command: command(tokens)?,
            })
        })
        .collect()
}

/// The parser knows `TRIM(BOTH x)`, but not `TRIM(BOTH FROM x)` or `TRIM(FROM x)`.
fn drop_lone_from(tokens: &mut Vec<TokenWithSpan>) {
    let mut progress = 0;
    tokens.retain(|token| {
        let is = |word| is_word(Some(token), word);
        let is_lone = progress >= 2 && is("from");
        progress = match progress {
            1 if token.token == Token::LParen => 2,
            2 if is("both") || is("leading") || is("trailing") => 3,
            _ => u8::from(is("trim")),
        };
        !is_lone
    });
}

struct Cursor<'a> {
    rest: &'a str,
    at: Location,
}

impl<'a> Cursor<'a> {
    /// Returns the text passed over.
    fn advance_to(&mut self, target: Location) -> &'a str {
        let mut length = 0;
        for c in self.rest.chars() {
            if self.at >= target {
                break;
            }
            length += c.len_utf8();
            self.at = if c == '\n' {
                Location::new(self.at.line + 1, 1)
            } else {
                Location::new(self.at.line, self.at.column + 1)
            };
        }
        let (passed, rest) = self.rest.split_at(length);
        self.rest = rest;
        passed
    }
}

pub(crate) fn is_word(token: Option<&TokenWithSpan>, expected: &str) -> bool {
    matches!(token.map(|token| &token.token), Some(Token::Word(word)) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case(expected))
}

fn command(tokens: &[TokenWithSpan]) -> Result<Command> {
    let explains_route = is_word(tokens.first(), "explain") && is_word(tokens.get(1), "route");
    let tokens = if explains_route { &tokens[2..] } else { tokens };
    let parser = Parser::new(&Grammar).with_recursion_limit(MAX_NESTING);
    let mut parser = parser
        .with_tokens_with_locations(crate::time_travel::encode(&crate::write::respell(tokens)).map_err(syntax_error)?);
    let mut statement = parser.parse_statement().map_err(syntax_error)?;
    crate::precedence::mend(&mut statement);
    if parser.peek_token_ref().token != Token::EOF {
        return parser.expected_ref("end of statement", parser.peek_token_ref()).map_err(syntax_error);
    }
    let words = tokens.iter().take(2).map(|token| &token.token);
    let keywords = words.map_while(|token| match token {
        Token::Word(word) if word.keyword != Keyword::NoKeyword => Some(word.value.to_uppercase()),
        _ => None,
    });
    let command = Command::from_ast(statement, &keywords.collect::<Vec<_>>().join(" "))?;
    Ok(if explains_route { Command::ExplainRoute(Box::new(command)) } else { command })
}

fn syntax_error(error: ParserError) -> Error {
    match error {
        ParserError::RecursionLimitExceeded => {
            ErrorKind::TooComplex.error(format!("the statement nests deeper than the limit of {MAX_NESTING} levels"))
        }
        ParserError::ParserError(message) | ParserError::TokenizerError(message) => {
            ErrorKind::Syntax.error(format!("syntax error: {message}"))
        }
    }
}

/// An upper bound on the depth of the tree. The parser limits nesting, but not flat chains such as `a OR b OR …`.
fn check_depth(tokens: &[TokenWithSpan]) -> Result<()> {
    /// What is known of one pair of brackets.
    #[derive(Default)]
    struct Level {
        /// Of set operations and joins, which a comma does not end.
        relations: usize,
        operators: usize,
        inner: usize,
        deepest_item: usize,
    }
    impl Level {
        fn depth(&self) -> usize {
            self.relations + self.deepest_item.max(self.operators + self.inner)
        }
    }
    let (mut level, mut outer) = (Level::default(), Vec::new());
    for token in tokens {
        match &token.token {
            Token::LParen | Token::LBracket => {
                level.operators += 1;
                outer.push(std::mem::take(&mut level));
            }
            Token::RParen | Token::RBracket => {
                let inner = level.depth();
                level = outer.pop().unwrap_or_default();
                level.inner = level.inner.max(inner);
            }
            Token::Word(word)
                if matches!(word.keyword, Keyword::UNION | Keyword::INTERSECT | Keyword::EXCEPT | Keyword::JOIN) =>
            {
                level.relations += 1;
            }
            Token::Word(word) if !matches!(word.keyword, Keyword::WHEN | Keyword::SELECT) => {
                use Keyword::*;
                let is_operator =
                    [AND, OR, XOR, NOT, IS, NOTNULL, IN, LIKE, ILIKE, SIMILAR, REGEXP, RLIKE, BETWEEN, AT, COLLATE];
                level.operators += usize::from(is_operator.contains(&word.keyword));
            }
            // A comma ends a chain, and so does the next branch of a CASE or of a set operation.
            Token::Comma | Token::Word(_) => {
                level.deepest_item = level.deepest_item.max(level.operators + level.inner);
                (level.operators, level.inner) = (0, 0);
            }
            Token::Period => {}
            token if is_literal(token) => {}
            _ => level.operators += 1,
        }
        if level.depth() > MAX_DEPTH || outer.len() > MAX_DEPTH {
            return Err(
                ErrorKind::TooComplex.error(format!("an expression is deeper than the limit of {MAX_DEPTH} operators"))
            );
        }
    }
    Ok(())
}

fn is_literal(token: &Token) -> bool {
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
    tokens.iter().try_fold(0, |count, token| match &token.token {
        Token::Placeholder(name) => {
            match name.strip_prefix('$').and_then(|number| number.parse().ok()) {
                Some(number @ 1..=MAX_PARAMETERS) => Ok(count.max(number)),
                _ => Err(ErrorKind::UndefinedParameter
                    .error(format!("there is no parameter {name}; write $1, $2 and so on"))),
            }
        }
        _ => Ok(count),
    })
}
