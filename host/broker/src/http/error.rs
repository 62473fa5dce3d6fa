//! How a request fails. No error holds the URL, which may carry a secret.

#[derive(Debug, thiserror::Error)]
pub enum RequestError {
    #[error("the URL is malformed")]
    InvalidUrl,
    /// The authority refused the request, or it could not be put on record. The cause is in the ledger.
    #[error("the request was denied")]
    Denied,
    #[error("the name leads only to private addresses")]
    PrivateAddress,
    #[error("the call has too many requests open")]
    TooManyOpen,
    #[error("the call has uploaded too much")]
    UploadTooLarge,
    #[error("the call has received more than {limit} bytes")]
    DownloadTooLarge { limit: u64 },
    #[error("the name was not found")]
    NameNotFound,
    #[error("the server's certificate is not trusted")]
    Certificate,
    #[error("the TLS handshake failed")]
    Tls,
    #[error("the client could not be set up")]
    Configuration,
    #[error("the connection was refused")]
    ConnectionRefused,
    #[error("the connection was cut")]
    ConnectionCut,
    #[error("the server did not answer in time")]
    TimedOut,
    #[error("the response ended early")]
    ResponseIncomplete,
    /// The body that the tool was writing gave this error.
    #[error("the request's body failed")]
    Upload(#[source] Box<dyn std::error::Error + Send + Sync>),
}
