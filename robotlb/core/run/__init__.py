"""One run for one Service: generators that yield steps and are sent the replies."""
