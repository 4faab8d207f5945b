//! Forms that keep what was typed, and show a mistake beside its field.

mod edits;

use std::str::FromStr;

use askama::Template;

use model::advice::Advice;
use model::glob::check_list_length;
use model::refusal::{Cause, Refusal};
use model::release::pasted;
use model::release::selector::Selector;

use super::advice::advise;
use super::visit::Fields;

#[derive(Template)]
#[template(path = "form.html")]
pub struct Form {
    pub title: String,
    button: &'static str,
    /// Whether the form only asks a question, so that its fields go into the URL.
    is_query: bool,
    fields: Vec<Field>,
    /// A mistake that is about none of its fields.
    problem: Option<String>,
}

pub struct Field {
    name: &'static str,
    label: &'static str,
    hint: String,
    control: Control,
    /// Each a value and its words.
    choices: Vec<(String, String)>,
    values: Vec<String>,
    problem: Option<String>,
    /// The hash of the values that the field was opened with, in a form that changes something.
    was: Option<String>,
}

#[derive(PartialEq)]
enum Control {
    Input(&'static str),
    Hidden,
    Lines,
    OneOf,
    SomeOf,
    /// A box that is shown only when a mistake asks for it.
    Agreement,
}

/// A refusal, with the field that it is about. It may be about none.
#[derive(Clone)]
pub struct Mistake {
    pub field: &'static str,
    pub refusal: Refusal,
}

pub type Checked<T> = Result<T, Mistake>;

impl From<Refusal> for Mistake {
    fn from(refusal: Refusal) -> Self {
        Self {
            field: refusal.field,
            refusal,
        }
    }
}

impl Mistake {
    pub fn in_field<E: Into<Refusal>>(field: &'static str) -> impl Fn(E) -> Self {
        move |error| Self {
            field,
            refusal: error.into(),
        }
    }

    pub fn invalid(field: &'static str, why: impl Into<String>) -> Self {
        Self {
            field,
            refusal: Refusal::invalid(why),
        }
    }

    /// Puts bad input that is about no other field at this one.
    pub fn or_in(mut self, field: &'static str) -> Self {
        if self.field.is_empty() && self.refusal.cause == Cause::Invalid {
            self.field = field;
        }
        self
    }

    /// The mistake of a change that needs a yes first, which the field `agreed` asks for.
    pub fn needs_agreement(what_follows: &str, plan: String) -> Self {
        let why = format!("Nothing is saved yet: {what_follows}.");
        Self {
            field: "agreed",
            refusal: Refusal::invalid(why).advising(Advice::Agree { plan }),
        }
    }

    /// The mistake of a value that is none of the field's choices.
    pub fn no_choice(field: &'static str) -> Self {
        Self::invalid(field, "Choose one of these.")
    }

    /// Whether other input may help. If not, the form is not shown again.
    pub fn is_mendable(&self) -> bool {
        !matches!(self.refusal.cause, Cause::Unauthenticated | Cause::Internal)
    }
}

impl Field {
    fn new(name: &'static str, label: &'static str, control: Control) -> Self {
        Self {
            name,
            label,
            hint: String::new(),
            control,
            choices: Vec::new(),
            values: Vec::new(),
            problem: None,
            was: None,
        }
    }

    pub fn text(name: &'static str, label: &'static str) -> Self {
        Self::input("text", name, label)
    }

    /// `kind` is HTML's, such as `date`.
    pub fn input(kind: &'static str, name: &'static str, label: &'static str) -> Self {
        Self::new(name, label, Control::Input(kind))
    }

    pub fn hidden(name: &'static str, value: &str) -> Self {
        Self::new(name, "", Control::Hidden).with([value])
    }

    pub fn lines(name: &'static str, label: &'static str) -> Self {
        Self::new(name, label, Control::Lines)
    }

    pub fn one_of(name: &'static str, label: &'static str, choices: &[(&str, &str)]) -> Self {
        let choices = choices
            .iter()
            .map(|(value, words)| ((*value).to_owned(), (*words).to_owned()))
            .collect();
        Self {
            choices,
            ..Self::new(name, label, Control::OneOf)
        }
    }

    pub fn some_of(name: &'static str, label: &'static str) -> Self {
        Self::new(name, label, Control::SomeOf)
    }

    /// A box that `Advice::Agree` makes appear. Ticked, it sends the plan that the advice had.
    pub fn agreement(name: &'static str, label: &'static str) -> Self {
        Self::new(name, label, Control::Agreement)
    }

    /// Adds choices, each of which is its own words.
    pub fn offering<T: ToString>(mut self, values: impl IntoIterator<Item = T>) -> Self {
        self.choices.extend(
            values
                .into_iter()
                .map(|value| (value.to_string(), value.to_string())),
        );
        self
    }

    pub fn hint(self, hint: &str) -> Self {
        Self {
            hint: hint.to_owned(),
            ..self
        }
    }

    /// Sets the values. One that is no choice becomes one, so that saving the form does not lose it.
    pub fn with<T: ToString>(self, values: impl IntoIterator<Item = T>) -> Self {
        let values: Vec<String> = values.into_iter().map(|value| value.to_string()).collect();
        let is_new = |value: &&String| {
            !value.is_empty() && !self.choices.iter().any(|(known, _)| known == *value)
        };
        let new: Vec<String> = values.iter().filter(is_new).cloned().collect();
        Self { values, ..self }.offering(new)
    }

    fn has_boxes(&self) -> bool {
        matches!(self.control, Control::SomeOf | Control::Agreement)
    }

    fn has(&self, value: &str) -> bool {
        self.values.iter().any(|own| own == value)
    }
}

impl Form {
    pub fn new(title: impl Into<String>, button: &'static str, fields: Vec<Field>) -> Self {
        Self {
            title: title.into(),
            button,
            is_query: false,
            problem: None,
            fields,
        }
    }

    pub fn query(button: &'static str, fields: Vec<Field>, asked: &Fields) -> Self {
        Self {
            is_query: true,
            ..Self::new("", button, fields)
        }
        .filled(asked)
    }

    fn has_file(&self) -> bool {
        self.fields
            .iter()
            .any(|field| field.control == Control::Input("file"))
    }

    pub fn and(mut self, field: Field) -> Self {
        self.fields.push(field);
        self
    }

    /// Says below a field how its words were read.
    pub fn reading(mut self, name: &str, read: Option<Selector>) -> Self {
        let field = self.fields.iter_mut().find(|field| field.name == name);
        if let Some((field, read)) = field.zip(read) {
            field.hint = format!("Read as {read}");
        }
        self
    }

    /// Shows a mistake beside its field, or else above them all.
    pub fn blaming(mut self, mistake: &Mistake) -> Self {
        let problem = Some(mistake.refusal.worded(advise));
        let is_it =
            |field: &&mut Field| field.name == mistake.field && field.control != Control::Hidden;
        let Some(field) = self.fields.iter_mut().find(is_it) else {
            return Self { problem, ..self };
        };
        field.problem = problem;
        match mistake.refusal.advice() {
            Some(Advice::Agree { plan }) => {
                field.choices = vec![(plan.clone(), "I agree".to_owned())]
            }
            Some(Advice::SaveAgain { now }) => field.was = Some(now.clone()),
            _ => {}
        }
        self
    }
}

impl Fields {
    pub fn parsed<T: FromStr<Err: Into<Refusal>>>(&self, name: &'static str) -> Checked<T> {
        self.get(name)
            .trim()
            .parse()
            .map_err(Mistake::in_field(name))
    }

    pub fn optional<T: FromStr<Err: Into<Refusal>>>(
        &self,
        name: &'static str,
    ) -> Checked<Option<T>> {
        self.given(name).map(|_| self.parsed(name)).transpose()
    }

    /// A project or a release, in any spelling that people paste.
    pub fn pasted(&self, name: &'static str) -> Checked<Option<Selector>> {
        let read = self.given(name).map(pasted::selector).transpose();
        read.map_err(Mistake::in_field(name))
    }

    /// The items of all the fields of this name, each cut at `separators`.
    pub fn items(&self, name: &'static str, separators: &[char]) -> Checked<Vec<String>> {
        let items: Vec<&str> = self
            .all(name)
            .flat_map(|text| text.split(separators))
            .map(str::trim)
            .filter(|item| !item.is_empty())
            .collect();
        check_list_length("items", items.len()).map_err(Mistake::in_field(name))?;
        Ok(items.into_iter().map(str::to_owned).collect())
    }

    /// The same items as `items` gives, parsed.
    pub fn list<T: FromStr<Err: Into<Refusal>>>(
        &self,
        name: &'static str,
        separators: &[char],
    ) -> Checked<Vec<T>> {
        self.items(name, separators)?
            .iter()
            .map(|item| item.parse().map_err(Mistake::in_field(name)))
            .collect()
    }

    pub fn choice<T: clap::ValueEnum>(&self, name: &'static str) -> Checked<T> {
        T::from_str(self.get(name), true).map_err(|_| Mistake::no_choice(name))
    }
}
