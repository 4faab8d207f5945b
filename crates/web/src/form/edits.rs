//! Saving only what was changed in a form, so that it undoes nothing which someone else has changed since it was opened.
//!
//! Each field comes with a hidden `was.NAME`, which is a hash of the values that it was opened with.

use model::advice::Advice;
use model::history::plan;
use model::refusal::Refusal;

use super::{Checked, Control, Field, Form, Mistake};
use crate::visit::Fields;

fn was_in<'a>(typed: &'a Fields, name: &str) -> Option<&'a str> {
    typed.given(&format!("was.{name}"))
}

impl Field {
    /// What a browser sends for it if nobody touches it.
    fn untouched(&self) -> Vec<String> {
        match self.control {
            Control::Input(_) => vec![self.values.join(", ")],
            Control::Lines => vec![self.values.join("\n")],
            Control::OneOf if self.values.is_empty() => self
                .choices
                .iter()
                .take(1)
                .map(|(value, _)| value.clone())
                .collect(),
            _ => self.values.clone(),
        }
    }

    /// The hash of some values for this field. Line ends, blank lines and the order of ticked boxes make no difference to it.
    fn hash_of<'a>(&self, values: impl Iterator<Item = &'a str>) -> String {
        let lines = values
            .flat_map(str::lines)
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let mut lines: Vec<String> = lines.map(str::to_owned).collect();
        if self.has_boxes() {
            lines.sort();
        }
        plan::of(lines)
    }

    fn hash(&self) -> String {
        self.hash_of(self.untouched().iter().map(String::as_str))
    }

    /// Whether the field was changed since the form was opened.
    /// A program that posts without having opened the form means all that it sends.
    fn is_edited_in(&self, typed: &Fields) -> bool {
        was_in(typed, self.name) != Some(&self.hash_of(typed.all(self.name)))
    }
}

impl Form {
    /// A form that changes something. Its `fields` have the values of today.
    pub fn for_change(title: impl Into<String>, mut fields: Vec<Field>) -> Self {
        for field in &mut fields {
            if !matches!(
                field.control,
                Control::Agreement | Control::Input("password")
            ) {
                field.was = Some(field.hash());
            }
        }
        Self::new(title, "Save", fields)
    }

    /// The form with what was typed into it. A password is never sent back.
    /// A field that was left as it was shows what is there now.
    pub fn filled(self, typed: &Fields) -> Self {
        let fill = |mut field: Field| {
            let is_refilled = !matches!(
                field.control,
                Control::Hidden | Control::Agreement | Control::Input("password")
            );
            if !is_refilled || !field.is_edited_in(typed) {
                return field;
            }
            let name = field.name;
            if field.was.is_some() {
                field.was = Some(was_in(typed, name).unwrap_or_default().to_owned());
            }
            field.with(typed.all(name).take(model::glob::MAX_LIST))
        };
        Self {
            fields: self.fields.into_iter().map(fill).collect(),
            ..self
        }
    }

    /// What was typed, with the values of today in each field that was left as it was.
    /// It is a mistake if someone else has changed a field that was edited here.
    pub fn with_edits(&self, typed: &Fields) -> Checked<Fields> {
        let mut merged = typed.clone();
        for field in &self.fields {
            let Some(was) = was_in(typed, field.name) else {
                continue;
            };
            let now = field.hash();
            if !field.is_edited_in(typed) {
                merged.0.retain(|(name, _)| name != field.name);
                for value in field.untouched() {
                    merged.0.push((field.name.to_owned(), value));
                }
            } else if was != now && field.hash_of(typed.all(field.name)) != now {
                let values = if field.values.is_empty() {
                    "empty".to_owned()
                } else {
                    field.values.join(", ")
                };
                let why = format!(
                    "Nothing is saved yet: someone else has changed this meanwhile. It is now: {values}."
                );
                let refusal = Refusal::invalid(why).advising(Advice::SaveAgain { now });
                return Err(Mistake {
                    field: field.name,
                    refusal,
                });
            }
        }
        Ok(merged)
    }
}
