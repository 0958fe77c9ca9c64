"""The Gradio app, and publishing it as a Space."""
