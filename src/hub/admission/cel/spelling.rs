//! Respells what the crates would read otherwise than Kubernetes does.

/// The parser takes `!!a` for `!a` and `--a` for `-a`, and misreads strings that hold quotes.
pub fn expression(source: &str) -> String {
    let (mut out, mut rest) = (String::new(), source);
    // The operator that `out` ends with, if it is a unary one.
    let mut unary = None;
    while let Some(letter) = rest.chars().next() {
        let before = out.trim_end().chars().next_back();
        let follows_operand = before.is_some_and(|it| it.is_alphanumeric() || "_)]}'\"".contains(it));
        let mut length = letter.len_utf8();
        match letter {
            '\'' | '"' => {
                length = literal(rest, &mut out);
                unary = None;
            }
            '/' if rest.starts_with("//") => length = rest.find('\n').unwrap_or(rest.len()),
            _ if letter.is_whitespace() => out.push(letter),
            _ if unary.take() == Some(letter) => out.truncate(out.trim_end().len() - 1),
            _ => {
                unary = (matches!(letter, '!' | '-') && !follows_operand).then_some(letter);
                out.push(letter);
            }
        }
        rest = &rest[length..];
    }
    out
}

/// Writes the string that `text` starts with in the plainest form, and returns its length.
fn literal(text: &str, out: &mut String) -> usize {
    let quote = ["'''", r#"""""#].into_iter().find(|it| text.starts_with(it)).unwrap_or(&text[..1]);
    let is_raw = out.ends_with(['r', 'R']) && out.pop().is_some();
    out.push('"');
    let mut letters = text.char_indices().skip(quote.len());
    while let Some((place, letter)) = letters.next() {
        if text[place..].starts_with(quote) {
            out.push('"');
            return place + quote.len();
        }
        let escaped = (letter == '\\' && !is_raw).then(|| letters.next()).flatten().map(|(_, next)| next);
        match escaped.unwrap_or(letter) {
            special @ ('"' | '\'' | '\\' | '\n' | '\r') => out.push_str(&format!("\\x{:02x}", u32::from(special))),
            _ => out.extend([letter].into_iter().chain(escaped)),
        }
    }
    text.len()
}

/// In Go, these classes hold only ASCII. The wider ones would also exceed the limit on a pattern's size.
pub fn pattern(source: &str) -> String {
    let (mut out, mut letters) = (String::new(), source.chars());
    while let Some(letter) = letters.next() {
        match (letter == '\\').then(|| letters.next()).flatten() {
            Some('w') => out.push_str("[[:word:]]"),
            Some('W') => out.push_str("[[:^word:]]"),
            Some('d') => out.push_str("[[:digit:]]"),
            Some('D') => out.push_str("[[:^digit:]]"),
            Some('s') => out.push_str(r"[\t\n\f\r ]"),
            Some('S') => out.push_str(r"[^\t\n\f\r ]"),
            Some('b') => out.push_str(r"(?-u:\b)"),
            escaped => out.extend([letter].into_iter().chain(escaped)),
        }
    }
    out
}
