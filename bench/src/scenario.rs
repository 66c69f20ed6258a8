//! The names of what can be measured.

use clap::ValueEnum;

/// In the order of the report.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Scenario {
    WholePath,
    GetReplayH2,
    GetReplayH1,
    GetH2load,
    GetRealH2,
    GetRealH1,
    ListReplayJson,
    ListReplayProtobuf,
    ListRealJson,
    ListRealProtobuf,
    Gzip,
    PutSmall,
    PutLarge,
    TunnelUpload,
    TunnelDownload,
    Fanout,
    WebsocketEvents,
    IdleWatchesH2,
    IdleWatchesH1,
    IdleWatchesWebsocket,
    IdleProcess,
    Budget,
    Handshakes,
    TwoWorkers,
    Tokens,
    Oidc,
    Audit,
    Rewriter,
    ScaleLists,
    ScaleWatches,
    ScaleIndex,
    ManyClusters,
    Gateway,
    QuietTenant,
    Reconnect,
    Translation,
    Hiding,
    Command,
}

impl Scenario {
    pub fn name(self) -> String {
        self.to_possible_value().expect("no variant is skipped").get_name().to_owned()
    }

    pub fn needs_apiserver(self) -> bool {
        use Scenario::*;
        matches!(
            self,
            WholePath
                | GetRealH2
                | GetRealH1
                | ListRealJson
                | ListRealProtobuf
                | QuietTenant
                | Reconnect
                | Translation
                | Command
        )
    }

    pub fn has_peers(self) -> bool {
        use Scenario::*;
        !matches!(
            self,
            WholePath
                | Budget
                | TwoWorkers
                | Tokens
                | Oidc
                | Audit
                | Rewriter
                | ScaleLists
                | ScaleWatches
                | ScaleIndex
                | ManyClusters
                | Gateway
                | QuietTenant
                | Reconnect
                | Translation
                | Hiding
                | Command
        )
    }
}
