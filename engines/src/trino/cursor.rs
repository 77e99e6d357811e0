//! A reader of JSON that is known to be well-formed. It gives each number as its text, so none passes through a float.

use std::borrow::Cow;

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    rest: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(json: &'a str) -> Self {
        Self { rest: json }
    }

    /// What comes next, for an error to quote.
    pub fn excerpt(&self) -> String {
        self.rest.chars().take(60).collect()
    }

    /// Steps over `token` if it comes next.
    #[inline]
    pub fn take(&mut self, token: &str) -> bool {
        self.skip_separators();
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    #[inline]
    pub fn expect(&mut self, token: &str) -> Option<()> {
        self.take(token).then_some(())
    }

    /// A string's contents, or any other value as it is written.
    #[inline]
    pub fn text(&mut self) -> Option<Cow<'a, str>> {
        self.skip_separators();
        let bytes = self.rest.as_bytes();
        match bytes.first()? {
            b'"' => {
                let (length, has_escapes) = string_length(bytes)?;
                let quoted = self.advance(length)?;
                match has_escapes {
                    true => serde_json::from_str(quoted).ok().map(Cow::Owned),
                    false => quoted.get(1..length - 1).map(Cow::Borrowed),
                }
            }
            b'[' | b'{' => self.advance(nested_length(bytes)?).map(Cow::Borrowed),
            b']' | b'}' => None,
            _ => {
                let length = bytes.iter().position(|byte| matches!(byte, b',' | b']' | b'}' | ..=b' '))?;
                self.advance(length).map(Cow::Borrowed)
            }
        }
    }

    #[inline]
    fn skip_separators(&mut self) {
        while let Some(b',' | b':' | ..=b' ') = self.rest.as_bytes().first() {
            self.rest = &self.rest[1..];
        }
    }

    #[inline]
    fn advance(&mut self, length: usize) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_at_checked(length)?;
        Some(taken)
    }
}

/// With both quotes, and whether it has escapes.
#[inline]
fn string_length(bytes: &[u8]) -> Option<(usize, bool)> {
    let (mut at, mut has_escapes) = (1, false);
    loop {
        at += bytes.get(at..)?.iter().position(|byte| matches!(byte, b'"' | b'\\'))?;
        if bytes[at] == b'"' {
            return Some((at + 1, has_escapes));
        }
        (at, has_escapes) = (at + 2, true);
    }
}

fn nested_length(bytes: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0_usize);
    loop {
        match bytes.get(at)? {
            b'"' => at += string_length(&bytes[at..])?.0 - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => return Some(at + 1),
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}
