pub fn router() -> axum::Router<super::SharedApp> {
    axum::Router::new()
}
