"""The review page: a person checks the answers in a sheet, and the model learns from them."""
