"""Text that must not run, and text that must not be published."""

MARKUP = """</script>'"><script>window.ran=1</script><img src="http://images.invalid/b.png" onerror="window.ran=1">"""
KEY = "sk-not-a-real-key"
PATHS = ("/srv/desk/prices.csv", r"C:\Users\desk\prices.csv", "/opt/desk/model.gguf")
