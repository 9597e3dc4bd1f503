"""The REST and WebSocket API, through ThingsBoard's own REST client."""
