"""What people see: charts, tables and sentences. Text from data or a model is always shown as text."""
