//! The server's settings. Each is a flag, a `WHEELYARD_*` variable and a key in the TOML file.

pub mod file;
mod values;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args};

use system::data_folder::DEFAULT_DATA;
use wheel::packaging::archive::ArchiveLimits;

use self::values::{LogFormat, parse_address, parse_size, parse_size_or_zero, parse_work_memory};

pub use values::{Downloads, Network, PublicUrl, Watch, parse_duration, parse_switch, parse_wait};

/// `xz -9` needs 65 MiB.
const MAX_DICTIONARY_BYTES: u64 = 128 << 20;

/// Where a server keeps its data.
#[derive(Args, Clone)]
pub struct Locations {
    /// A TOML file of settings, with the flags' names as keys
    #[arg(long, env = "WHEELYARD_CONFIG", value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The data folder
    #[arg(long, env = "WHEELYARD_DATA", value_name = "DIR", default_value = DEFAULT_DATA)]
    pub data: PathBuf,
    /// postgres://USER:PASSWORD@HOST/NAME or sqlite:PATH [default: SQLite in the data folder]
    #[arg(
        long,
        env = "WHEELYARD_DATABASE",
        value_name = "URL",
        hide_env_values = true,
        hide_default_value = true
    )]
    pub database: Option<String>,
    /// s3://BUCKET/PREFIX or a folder [default: DATA/storage]
    #[arg(long, env = "WHEELYARD_STORAGE", value_name = "URL")]
    pub storage: Option<String>,
}

#[derive(Args, Clone)]
pub struct Config {
    #[command(flatten)]
    pub locations: Locations,
    /// The address and port to listen on
    #[arg(long, env = "WHEELYARD_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080", value_parser = parse_address)]
    pub listen: SocketAddr,
    /// The address shown to people. The server also answers under its path
    #[arg(long, env = "WHEELYARD_PUBLIC_URL", value_name = "URL")]
    pub public_url: Option<PublicUrl>,
    /// The drop folder [default: DATA/drop]
    #[arg(long, env = "WHEELYARD_DROP", value_name = "DIR")]
    pub drop: Option<PathBuf>,
    /// A folder to follow without writing to it. May be repeated
    #[arg(
        long,
        env = "WHEELYARD_WATCH",
        value_name = "DIR[=CHANNEL]",
        value_delimiter = ','
    )]
    pub watch: Vec<Watch>,
    /// A certificate chain in PEM, read again when it changes
    #[arg(long, env = "WHEELYARD_TLS_CERT", value_name = "FILE")]
    pub tls_cert: Option<PathBuf>,
    /// Its private key in PEM
    #[arg(long, env = "WHEELYARD_TLS_KEY", value_name = "FILE")]
    pub tls_key: Option<PathBuf>,
    /// A proxy whose X-Forwarded-* headers count. May be repeated
    #[arg(
        long,
        env = "WHEELYARD_TRUSTED_PROXY",
        value_name = "IP[/BITS]",
        value_delimiter = ','
    )]
    pub trusted_proxy: Vec<Network>,
    /// More certificate authorities, in PEM, to trust for upstreams, OIDC issuers and the bucket
    #[arg(long, env = "WHEELYARD_CA_FILE", value_name = "FILE")]
    pub ca_file: Option<PathBuf>,
    /// OSV's export for PyPI, as a zip. Its malware records block upstreams' files
    #[arg(
        long,
        env = "WHEELYARD_ADVISORIES",
        value_name = "URL|FILE",
        hide_env_values = true
    )]
    pub advisories: Option<String>,
    /// How files in a bucket reach clients
    #[arg(
        long,
        env = "WHEELYARD_DOWNLOADS",
        value_name = "MODE",
        default_value = "proxy"
    )]
    pub downloads: Downloads,
    /// The S3 endpoint that clients are redirected to, if not the server's own
    #[arg(long, env = "WHEELYARD_S3_PUBLIC_ENDPOINT", value_name = "URL")]
    pub s3_public_endpoint: Option<url::Url>,
    /// Answer /metrics without a token
    #[arg(long, env = "WHEELYARD_OPEN_METRICS", value_name = "BOOL", default_value = "false", default_missing_value = "true",
          num_args = 0..=1, action = ArgAction::Set, value_parser = parse_switch)]
    pub open_metrics: bool,
    /// Log every request, not only changes and faults
    #[arg(long, env = "WHEELYARD_ACCESS_LOG", value_name = "BOOL", default_value = "false", default_missing_value = "true",
          num_args = 0..=1, action = ArgAction::Set, value_parser = parse_switch)]
    pub access_log: bool,
    /// The form of the log, which goes to standard error
    #[arg(
        long,
        env = "WHEELYARD_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text"
    )]
    pub log_format: LogFormat,
    #[command(flatten)]
    pub sign_on: SignOn,
    #[command(flatten)]
    pub limits: Limits,
    #[command(flatten)]
    pub times: Times,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Single sign-on")]
pub struct SignOn {
    /// The OpenID Connect provider through which people sign in
    #[arg(long, env = "WHEELYARD_OIDC_ISSUER", value_name = "URL")]
    pub oidc_issuer: Option<String>,
    /// This server's id at the provider
    #[arg(long, env = "WHEELYARD_OIDC_CLIENT_ID", value_name = "ID")]
    pub oidc_client_id: Option<String>,
    /// Its secret. Prefer the variable, since others can read a command line
    #[arg(
        long,
        env = "WHEELYARD_OIDC_CLIENT_SECRET",
        value_name = "SECRET",
        hide_env_values = true
    )]
    pub oidc_client_secret: Option<String>,
    /// The claim that holds a person's groups
    #[arg(
        long,
        env = "WHEELYARD_OIDC_GROUPS_CLAIM",
        value_name = "CLAIM",
        default_value = "groups"
    )]
    pub oidc_groups_claim: String,
    /// A scope to ask for. May be repeated [default: profile, email, and groups if the provider has it]
    #[arg(
        long,
        env = "WHEELYARD_OIDC_SCOPE",
        value_name = "SCOPE",
        value_delimiter = ','
    )]
    pub oidc_scope: Vec<String>,
    /// How long after someone's last sign-in their personal tokens end
    #[arg(long, env = "WHEELYARD_OIDC_TOKEN_LIFETIME", value_name = "TIME", default_value = "30d", value_parser = parse_wait)]
    pub oidc_token_lifetime: Duration,
}

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Limits")]
pub struct Limits {
    /// The largest file, hosted or from an upstream
    #[arg(long, env = "WHEELYARD_MAX_FILE_SIZE", value_name = "SIZE", default_value = "16GiB", value_parser = parse_size)]
    pub max_file_size: u64,
    /// The largest METADATA or PKG-INFO
    #[arg(long, env = "WHEELYARD_MAX_METADATA_SIZE", value_name = "SIZE", default_value = "16MiB", value_parser = parse_size)]
    pub max_metadata_size: u64,
    /// The most text in an upload form
    #[arg(long, env = "WHEELYARD_MAX_FORM_SIZE", value_name = "SIZE", default_value = "32MiB", value_parser = parse_size)]
    pub max_form_size: u64,
    /// The most members in an archive
    #[arg(
        long,
        env = "WHEELYARD_MAX_ARCHIVE_MEMBERS",
        value_name = "N",
        default_value = "1000000"
    )]
    pub max_archive_members: u64,
    /// The most that is unpacked to check an archive
    #[arg(long, env = "WHEELYARD_MAX_UNPACKED_SIZE", value_name = "SIZE", default_value = "64GiB", value_parser = parse_size)]
    pub max_unpacked_size: u64,
    /// The largest project page of an upstream
    #[arg(long, env = "WHEELYARD_MAX_UPSTREAM_PAGE_SIZE", value_name = "SIZE", default_value = "64MiB", value_parser = parse_size)]
    pub max_upstream_page_size: u64,
    /// Memory for pages, metadata and small files
    #[arg(long, env = "WHEELYARD_CACHE_SIZE", value_name = "SIZE", default_value = "256MiB", value_parser = parse_size)]
    pub cache_size: u64,
    /// Memory for connections and the work that requests ask for
    #[arg(long, env = "WHEELYARD_WORK_MEMORY", value_name = "SIZE", default_value = "256MiB", value_parser = parse_work_memory)]
    pub work_memory: u64,
    /// Storage for the files from upstreams that no channel keeps
    #[arg(long, env = "WHEELYARD_UPSTREAM_CACHE_SIZE", value_name = "SIZE", default_value = "50GiB", value_parser = parse_size)]
    pub upstream_cache_size: u64,
    /// Space in the data folder for copies of the bucket's files, or 0 for none
    #[arg(long, env = "WHEELYARD_BUCKET_CACHE_SIZE", value_name = "SIZE", default_value = "20GiB", value_parser = parse_size_or_zero)]
    pub bucket_cache_size: u64,
}

#[derive(Args, Clone, Copy)]
#[command(next_help_heading = "Times")]
pub struct Times {
    /// How long a request's headers may take
    #[arg(long, env = "WHEELYARD_HEADER_TIMEOUT", value_name = "TIME", default_value = "30s", value_parser = parse_wait)]
    pub header_timeout: Duration,
    /// How long a body may be silent, in either direction
    #[arg(long, env = "WHEELYARD_BODY_TIMEOUT", value_name = "TIME", default_value = "60s", value_parser = parse_wait)]
    pub body_timeout: Duration,
    /// How long running transfers may go on after SIGTERM
    #[arg(long, env = "WHEELYARD_SHUTDOWN_TIMEOUT", value_name = "TIME", default_value = "60s", value_parser = parse_duration)]
    pub shutdown_timeout: Duration,
    /// How long the bytes of a deleted, pruned or replaced file are kept
    #[arg(long, env = "WHEELYARD_GRACE_PERIOD", value_name = "TIME", default_value = "7d", value_parser = parse_duration)]
    pub grace_period: Duration,
    /// How often retention and collection run
    #[arg(long, env = "WHEELYARD_JOB_INTERVAL", value_name = "TIME", default_value = "1h", value_parser = parse_wait)]
    pub job_interval: Duration,
    /// How often the drop folder and watched folders are scanned
    #[arg(long, env = "WHEELYARD_SCAN_INTERVAL", value_name = "TIME", default_value = "5s", value_parser = parse_wait)]
    pub scan_interval: Duration,
    /// How long an incomplete dropped file may stay unchanged before it is set aside
    #[arg(long, env = "WHEELYARD_DROP_PATIENCE", value_name = "TIME", default_value = "1h", value_parser = parse_wait)]
    pub drop_patience: Duration,
    /// How long an upstream's page is used before it is checked again
    #[arg(long, env = "WHEELYARD_UPSTREAM_TTL", value_name = "TIME", default_value = "5m", value_parser = parse_duration)]
    pub upstream_ttl: Duration,
    /// How often the advisories are read again
    #[arg(long, env = "WHEELYARD_ADVISORIES_INTERVAL", value_name = "TIME", default_value = "1h", value_parser = parse_duration)]
    pub advisories_interval: Duration,
    /// How long it is kept who downloaded what. With 0s, nothing is counted
    #[arg(long, env = "WHEELYARD_DOWNLOAD_RETENTION", value_name = "TIME", default_value = "400d", value_parser = parse_duration)]
    pub download_retention: Duration,
    /// How long hooks wait for a release's next file before they tell of an upload
    #[arg(long, env = "WHEELYARD_HOOK_DELAY", value_name = "TIME", default_value = "30s", value_parser = parse_duration)]
    pub hook_delay: Duration,
    /// How long cached pages and credentials are honoured while the database is down
    #[arg(long, env = "WHEELYARD_MAX_STALE", value_name = "TIME", default_value = "5m", value_parser = parse_wait)]
    pub max_stale: Duration,
}

impl Config {
    pub fn drop_folder(&self) -> PathBuf {
        self.drop
            .clone()
            .unwrap_or_else(|| self.locations.data.join("drop"))
    }

    pub fn logs_json(&self) -> bool {
        self.log_format == LogFormat::Json
    }
}

impl Limits {
    pub fn archive(&self) -> ArchiveLimits {
        ArchiveLimits {
            metadata_bytes: self.max_metadata_size,
            members: self.max_archive_members,
            unpacked_bytes: self.max_unpacked_size,
            dictionary_bytes: MAX_DICTIONARY_BYTES,
        }
    }
}
