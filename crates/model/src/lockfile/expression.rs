//! A marker as a tree of `and` and `or`. Only its comparisons are left to the parser of markers, which turns a whole one
//! into a diagram that can double with each clause.

use pep508_rs::MarkerTree;

/// uv writes markers of tens of kilobytes for a project with many conflicts.
const LONGEST_MARKER: usize = 256 << 10;
const DEEPEST_BRACKET: usize = 50;
/// The parser panics on a version number at the end of its range.
const MOST_DIGITS: usize = 18;

pub enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Comparison(MarkerTree),
}

impl Expression {
    pub fn parse(text: &str) -> Option<Self> {
        if text.len() > LONGEST_MARKER || !text.is_ascii() {
            return None;
        }
        Self::parse_within(text.trim(), DEEPEST_BRACKET)
    }

    fn parse_within(text: &str, brackets_left: usize) -> Option<Self> {
        let parse_all = |parts: Vec<&str>| -> Option<Vec<Self>> {
            let each = parts
                .into_iter()
                .map(|part| Self::parse_within(part.trim(), brackets_left));
            each.collect()
        };
        let alternatives = split_at_word(text, "or");
        if alternatives.len() > 1 {
            return parse_all(alternatives).map(Self::Any);
        }
        let clauses = split_at_word(text, "and");
        if clauses.len() > 1 {
            return parse_all(clauses).map(Self::All);
        }
        match text.strip_prefix('(') {
            Some(rest) => Self::parse_within(
                rest.strip_suffix(')')?.trim(),
                brackets_left.checked_sub(1)?,
            ),
            None => comparison(text).map(Self::Comparison),
        }
    }

    /// The least value of the parts of an `and`, and the greatest of an `or`. An empty one gives `most` or `least`.
    pub fn value<T: Ord + Copy>(
        &self,
        least: T,
        most: T,
        of_comparison: &impl Fn(&MarkerTree) -> T,
    ) -> T {
        let of_part = |part: &Self| part.value(least, most, of_comparison);
        match self {
            Self::All(parts) => parts.iter().map(of_part).min().unwrap_or(most),
            Self::Any(parts) => parts.iter().map(of_part).max().unwrap_or(least),
            Self::Comparison(comparison) => of_comparison(comparison),
        }
    }
}

/// One comparison. Those on which the parser would panic are refused.
pub fn comparison(text: &str) -> Option<MarkerTree> {
    let is_of_versions = text.starts_with("python_") || text.starts_with("implementation_version");
    let mut numbers = text.split(|c: char| !c.is_ascii_digit());
    let has_huge_number = numbers.any(|digits| digits.len() > MOST_DIGITS);
    let quote_marks = text.matches(['\'', '"']).count();
    if has_huge_number || quote_marks > 4 || (text.contains("~=") && !is_of_versions) {
        return None;
    }
    text.parse().ok()
}

/// Splits at a word wherever that stands outside brackets and quotes. The text is ASCII.
fn split_at_word<'a>(text: &'a str, word: &str) -> Vec<&'a str> {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let mut parts = Vec::new();
    let mut start = 0;
    let mut depth = 0_isize;
    let mut open_quote = None;
    for (at, c) in text.char_indices() {
        match c {
            _ if open_quote == Some(c) => open_quote = None,
            _ if open_quote.is_some() => {}
            '\'' | '"' => open_quote = Some(c),
            '(' => depth += 1,
            ')' => depth -= 1,
            _ if depth == 0 && !text[..at].ends_with(is_in_name) => {
                let after = text[at..].strip_prefix(word);
                if after.is_some_and(|after| !after.starts_with(is_in_name)) {
                    parts.push(&text[start..at]);
                    start = at + word.len();
                }
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}
