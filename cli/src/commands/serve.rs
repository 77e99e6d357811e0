//! `tidegate serve`

use tidegate_config::Config;
use tidegate_model::Result;

use crate::config_watch::ConfigWatch;
use crate::listeners::{Addresses, IfTaken, Listeners};
use crate::server::Server;
use crate::services::Services;
use crate::{output, signals};

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Which parts to run
    #[arg(long, value_enum, default_value_t = Role::All)]
    role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Role {
    /// Both of the others
    All,
    /// The listeners, and no maintenance
    Router,
    /// Maintenance, and no listeners
    Worker,
}

pub async fn run(arguments: Arguments, config: Config) -> Result<()> {
    let (stop, watch) = (signals::stop_token()?, ConfigWatch::new(&config).with_hangup()?);
    let listen = config.listen.clone();
    let mut server = Server::new(Services::for_server(config).await?, &stop);
    if arguments.role == Role::Worker {
        output::print("worker started")?;
    } else {
        let listeners = Listeners::bind(&listen, IfTaken::Fail).await?;
        let Addresses { postgres, flight, http, mysql } = listeners.addresses()?;
        server.start_router(listeners).await?;
        output::print(format_args!("listening postgres {postgres}\nlistening flight {flight}\nlistening http {http}"))?;
        mysql.iter().try_for_each(|mysql| output::print(format_args!("listening mysql {mysql}")))?;
    }
    if arguments.role != Role::Router {
        server.start_worker();
    }
    server.serve(watch).await
}
