import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/**
 * Refuses tuning as managed services do. As on Confluent Cloud, segment.ms must be at least ten
 * minutes. As on MSK Serverless, a topic whose name says "serverless" may have no tuning at all.
 * One whose name says "forbidden" is never created.
 */
public class StrictPolicy implements CreateTopicPolicy {
    private static final Set<String> PLAIN = Set.of("cleanup.policy", "retention.ms");

    public void validate(RequestMetadata topic) {
        Map<String, String> settings = topic.configs();
        if (topic.topic().contains("forbidden")) {
            throw new PolicyViolationException("ask the platform team");
        }
        if (Long.parseLong(settings.getOrDefault("segment.ms", "600000")) < 600000) {
            throw new PolicyViolationException("segment.ms must be at least 600000");
        }
        if (topic.topic().contains("serverless") && !PLAIN.containsAll(settings.keySet())) {
            throw new PolicyViolationException("only " + PLAIN + " may be set");
        }
    }

    public void configure(Map<String, ?> settings) {}

    public void close() {}
}
