//! The list of channels for admins.

use model::access::Role;
use model::api::{ChannelChange, ChannelInfo};
use model::refusal::Result;
use wheel::packaging::text::count;

use super::channel_settings::readers_field;
use super::listing::{Listing, Row};
use crate::form::{Checked, Field, Form, Mistake};
use crate::visit::{Fields, Visit};

const ABOUT: &str = "Each channel is an index of its own, such as nightly or stable.";

pub async fn list(visit: &Visit) -> Result<Listing> {
    visit.caller.need_role(Role::Admin)?;
    let mut channels = visit.app.reports.channels(&visit.caller).await?;
    channels.retain(|channel| visit.may_configure(channel.name.as_str()));
    let rows = channels.iter().map(|channel| row(visit, channel)).collect();
    let fields = vec![Field::text("name", "Name"), readers_field()];
    let form = Form::new("New channel", "Create channel", fields);
    Ok(Listing::new("Channels", ABOUT, rows, form))
}

fn row(visit: &Visit, channel: &ChannelInfo) -> Row {
    let name = &channel.name;
    let files = count(channel.usage.files as usize, "file");
    Row {
        name: name.to_string(),
        tag: format!("{files}, {}", visit.size(&channel.usage.bytes)),
        text: channel.settings.describe().join(" · "),
        actions: vec![("Settings", format!("{}ui/{name}/+settings", visit.root))],
    }
}

pub async fn create(visit: &Visit, form: &Fields) -> Checked<String> {
    visit.caller.need_role(Role::Admin)?;
    let change = ChannelChange {
        public: Some(form.get("public") == "true"),
        ..ChannelChange::default()
    };
    let (channel, _) = visit
        .app
        .settings
        .create_channel(&form.parsed("name")?, change, &visit.caller)
        .await
        .map_err(|refusal| Mistake::from(refusal).or_in("name"))?;
    Ok(format!(
        "Created the channel {}. Its settings have its retention, gates and upstreams.",
        channel.name
    ))
}
