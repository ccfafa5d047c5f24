"""From bytes to text, and from text to trees and tables that remember their lines."""
